/* Reads the text of an XML file, in whichever encoding it was saved. */
#ifndef FL_DATASETS_TEXT_XML_H
#define FL_DATASETS_TEXT_XML_H

#include "base/text.h"

enum { FL_MAX_XML_BYTES = 16 << 20 };

/* Gives UTF-8, whatever its declaration goes on saying. The caller frees the text whatever the result. */
fl_status fl_xml_text_read(const char *path, fl_text *content, fl_error *error);

#endif
