#include "datasets/image/codec.h"

#include <png.h>
#include <string.h>

typedef struct {
    const uint8_t *next;
    size_t left;
} png_source;

static void on_error(png_structp png, png_const_charp message) {
    fl_error_set(png_get_error_ptr(png), "damaged PNG (%s); save or copy it again", message);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

static void on_read(png_structp png, png_bytep bytes, size_t size) {
    png_source *source = png_get_io_ptr(png);
    if (size > source->left)
        png_error(png, "it is truncated");
    memcpy(bytes, source->next, size);
    source->next += size;
    source->left -= size;
}

static fl_status read_pixels(png_structp png, png_infop info, fl_image_draft *draft, fl_image *image,
                             fl_error *error) {
    if (setjmp(png_jmpbuf(png)))
        return FL_INVALID;
    png_set_user_limits(png, PNG_UINT_31_MAX,
                        PNG_UINT_31_MAX); /* ours are lower, and have a clearer message */
    png_read_info(png, info);
    draft->header.height = png_get_image_height(png, info);
    draft->header.width = png_get_image_width(png, info);
    FL_TRY(fl_image_reserve(image, draft, error));
    png_set_expand(png);
    png_set_scale_16(png);
    png_set_gray_to_rgb(png);
    png_set_add_alpha(png, 0xFF, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; pass++) {
        for (size_t y = 0; y < image->height; y++)
            png_read_row(png, (png_bytep)(image->pixels + y * image->width), NULL);
    }
    png_read_end(png, info);
    png_uint_32 size = 0;
    png_bytep exif = NULL;
    if (png_get_eXIf_1(png, info, &size, &exif))
        draft->header.turn = fl_exif_turn(fl_exif_orientation(exif, size));
    return FL_OK;
}

fl_status fl_png_decode(const uint8_t *bytes, size_t size, fl_image_draft *draft, fl_image *image,
                        fl_error *error) {
    png_source source = {bytes, size};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, error, on_error, on_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &source, on_read);
    fl_status status = info ? read_pixels(png, info, draft, image, error) : FL_NO_MEMORY(error);
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
