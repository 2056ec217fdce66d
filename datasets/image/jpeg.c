#include "datasets/image/codec.h"

#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Encoders write about ten scans. Each costs a pass over the whole picture, however few bytes it has. */
enum { MAX_SCANS = 100, MAX_REDUCTION = 8, EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr handlers;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    fl_error *error;
    bool reading_rows; /* of a picture with one Huffman scan, where libjpeg warns if a row lacks its data */
} jpeg_decoder;

static void give_up(jpeg_decoder *decoder, const char *cause) {
    fl_error_set(decoder->error, "damaged JPEG (%s); save or copy it again", cause);
    longjmp(decoder->escape, 1);
}

static void on_error(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    give_up(jpeg->client_data, message);
}

/* libjpeg only warns of missing data, and would fill the rest of the picture with grey. It reads ahead, so it
 * also meets the end of a file that lacks nothing but its end marker, as some cameras' do. */
static void on_message(j_common_ptr jpeg, int level) {
    jpeg_decoder *decoder = jpeg->client_data;
    int code = jpeg->err->msg_code;
    if (level < 0 && ((code == JWRN_JPEG_EOF && !decoder->reading_rows) || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
    jpeg_decoder *decoder = jpeg->client_data;
    if (decoder->jpeg.input_scan_number > MAX_SCANS)
        give_up(decoder, "it has too many scans");
}

/* Adobe's programs, and those that follow them, store each ink inverted. */
static void inks_to_colours(fl_image *image, bool inverted) {
    int flip = inverted ? 0 : 0xFF;
    for (size_t i = 0; i < image->height * image->width; i++) {
        uint8_t *pixel = image->pixels[i];
        for (size_t ink = 0; ink < 3; ink++)
            pixel[ink] = (uint8_t)(((pixel[ink] ^ flip) * (pixel[3] ^ flip) + 127) / 255);
        pixel[3] = 0xFF;
    }
}

static bool is_enough(const fl_image_draft *draft, size_t reduction) {
    return FL_MIN(draft->header.height, draft->header.width) >= draft->short_side * reduction ||
           FL_MAX(draft->header.height, draft->header.width) >= draft->long_side * reduction;
}

static fl_status read_pixels(jpeg_decoder *decoder, const uint8_t *bytes, size_t size, fl_image_draft *draft,
                             fl_image *image) {
    if (setjmp(decoder->escape))
        return FL_INVALID;
    j_decompress_ptr jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &decoder->progress;
    jpeg_mem_src(jpeg, bytes, size);
    jpeg_save_markers(jpeg, EXIF_MARKER, 0xFFFF);
    jpeg_read_header(jpeg, TRUE);
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length >= 6 && memcmp(marker->data, "Exif\0", 6) == 0)
            draft->header.turn = fl_exif_turn(fl_exif_orientation(marker->data + 6, marker->data_length - 6));
    }
    draft->header.height = jpeg->image_height;
    draft->header.width = jpeg->image_width;
    while (draft->reduction < MAX_REDUCTION && is_enough(draft, 2 * draft->reduction))
        draft->reduction *= 2;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)draft->reduction;
    FL_TRY(fl_image_reserve(image, draft, decoder->error));
    bool inks = jpeg->out_color_space == JCS_CMYK;
    jpeg->out_color_space = inks ? JCS_CMYK : JCS_EXT_RGBA;
    jpeg_start_decompress(jpeg); /* which reads all the data if there are several scans */
    decoder->reading_rows = !jpeg->arith_code;
    while (jpeg->output_scanline < jpeg->output_height) {
        JSAMPROW row = (JSAMPROW)(image->pixels + jpeg->output_scanline * image->width);
        jpeg_read_scanlines(jpeg, &row, 1);
    }
    if (inks)
        inks_to_colours(image, jpeg->saw_Adobe_marker);
    return FL_OK;
}

fl_status fl_jpeg_decode(const uint8_t *bytes, size_t size, fl_image_draft *draft, fl_image *image,
                         fl_error *error) {
    jpeg_decoder decoder = {.progress.progress_monitor = on_progress, .error = error};
    decoder.jpeg.err = jpeg_std_error(&decoder.handlers);
    decoder.jpeg.client_data = &decoder;
    decoder.handlers.error_exit = on_error;
    decoder.handlers.emit_message = on_message;
    fl_status status = read_pixels(&decoder, bytes, size, draft, image);
    jpeg_destroy_decompress(&decoder.jpeg);
    return status;
}
