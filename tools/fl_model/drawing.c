#include "drawing.h"

#include <cairo.h>
#include <fontconfig/fontconfig.h>
#include <math.h>
#include <string.h>

enum { LABEL_BYTES = 64 };

/* Red, green and blue: each dark enough for white text. */
static const uint32_t colours[] = {0xD01C1C, 0x1257C9, 0x0B7D35, 0xB85C00, 0x8A2BB5, 0x007A85,
                                   0xC2187A, 0x5E6B00, 0x6B4226, 0x37474F, 0x4B3FD1, 0x9C1330};

/* Cairo keeps a pixel as one native word. Transparent parts are laid on white. */
static void convert_pixels(fl_image *image) {
    for (size_t i = 0; i < image->height * image->width; i++) {
        const uint8_t *pixel = image->pixels[i];
        uint32_t word = 0;
        for (int channel = 0; channel < 3; channel++)
            word = word << 8 | (pixel[channel] * pixel[3] + 255U * (255U - pixel[3]) + 127) / 255;
        memcpy(image->pixels[i], &word, sizeof word);
    }
}

static void set_colour(cairo_t *pen, int32_t label) {
    const uint32_t colour = colours[(size_t)label % FL_COUNT(colours)];
    cairo_set_source_rgb(pen, (colour >> 16) / 255.0, (colour >> 8 & 255) / 255.0, (colour & 255) / 255.0);
}

/* The tag stands on the box, or hangs inside it where the picture ends. */
static void draw_tag(cairo_t *pen, const fl_detection *found, const char *label, double picture_width) {
    char text[LABEL_BYTES + 8];
    fl_format(text, LABEL_BYTES, "%s", label);
    fl_append(text, sizeof text, " %.2f", (double)found->score);
    fl_make_printable(text);
    cairo_font_extents_t font;
    cairo_text_extents_t extents;
    cairo_font_extents(pen, &font);
    cairo_text_extents(pen, text, &extents);
    const double margin = cairo_get_line_width(pen);
    const double width = ceil(extents.x_advance + 2 * margin), height = ceil(font.ascent + font.descent);
    const double left = round(fmax(fmin(found->box.left - margin / 2, picture_width - width), 0));
    const double top = round(found->box.top >= height ? found->box.top - height : found->box.top);
    set_colour(pen, found->label);
    cairo_rectangle(pen, left, top, width, height);
    cairo_fill(pen);
    cairo_set_source_rgb(pen, 1, 1, 1);
    cairo_move_to(pen, left + margin, top + font.ascent);
    cairo_show_text(pen, text);
}

/* The surest come last, and so on top; and no line crosses a tag. */
static void draw(cairo_t *pen, const fl_image *image, const fl_findings *findings,
                 const fl_vocabulary *labels) {
    const double size = sqrt((double)image->height * (double)image->width);
    cairo_set_line_width(pen, fmax(round(size / 300), 1));
    cairo_select_font_face(pen, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(pen, fmax(round(size / 45), 10));
    for (int32_t i = findings->count; i-- > 0;) {
        const fl_box box = findings->items[i].box;
        set_colour(pen, findings->items[i].label);
        cairo_rectangle(pen, roundf(box.left), roundf(box.top), roundf(box.right - box.left),
                        roundf(box.bottom - box.top));
        cairo_stroke(pen);
    }
    for (int32_t i = findings->count; i-- > 0;) {
        const fl_detection *found = &findings->items[i];
        draw_tag(pen, found, fl_vocabulary_id(labels, (size_t)found->label), (double)image->width);
    }
}

static cairo_status_t gather(void *file, const unsigned char *bytes, unsigned size) {
    fl_text_add(file, bytes, size);
    return ((fl_text *)file)->failed ? CAIRO_STATUS_NO_MEMORY : CAIRO_STATUS_SUCCESS;
}

fl_status fl_draw_findings(fl_image *image, const fl_findings *findings, const fl_vocabulary *labels,
                           const char *path, fl_error *error) {
    convert_pixels(image);
    cairo_surface_t *surface = cairo_image_surface_create_for_data(
        image->pixels[0], CAIRO_FORMAT_RGB24, (int)image->width, (int)image->height, (int)image->width * 4);
    cairo_t *pen = cairo_create(surface);
    draw(pen, image, findings, labels);
    fl_text file = {0};
    cairo_status_t drawn = cairo_status(pen);
    if (drawn == CAIRO_STATUS_SUCCESS)
        drawn = cairo_surface_write_to_png_stream(surface, gather, &file);
    cairo_destroy(pen);
    cairo_surface_destroy(surface);
    fl_status status = drawn == CAIRO_STATUS_SUCCESS
                           ? fl_file_write(path, file.data, file.size, error)
                           : FL_FAIL(error, "cannot draw %s: %s", path, cairo_status_to_string(drawn));
    fl_text_free(&file);
    return status;
}

void fl_drawing_finish(void) {
    cairo_debug_reset_static_data();
    FcFini();
}
