/* What the targets for VOC and COCO share. */
#ifndef FL_TESTS_FUZZ_SCENES_H
#define FL_TESTS_FUZZ_SCENES_H

/* Loads the path, beside which are the pictures a.png and b.png. Whatever loads must have sound boxes, and
 * come back the same from a shard. */
void fuzz_scenes(const char *format, const char *path);

#endif
