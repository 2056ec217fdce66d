#include "datasets/image/codec.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    fl_error error;
    int orientation = fl_exif_orientation(data, size);
    fuzz_require(orientation >= 1 && orientation <= 8);
    fl_image image;
    if (fl_image_decode(data, size, "input", &image, &error) == FL_OK)
        fuzz_require(image.height * image.width <= FL_IMAGE_MAX_PIXELS);
    fl_image_free(&image);
    return 0;
}
