/* Expat opens nothing of its own accord, and a document that declares anything is refused before the
 * declarations are read. So no entity is ever fetched or expanded. */
#include "datasets/formats/scenes/voc_xml.h"

#include "datasets/formats/scenes/finder.h"
#include "datasets/text/xml.h"

#include <expat.h>
#include <string.h>
#include <strings.h>

enum { MAX_DEPTH = 32, MAX_VALUE_BYTES = 4096, CORNERS = 4 };

/* An element means something only under its own parent, so the name and box of a <part> are not its object's.
 */
typedef enum {
    OTHER,
    DOCUMENT,
    ROOT,
    SIZE,
    OBJECT,
    BOX,
    XMIN,
    YMIN,
    XMAX,
    YMAX,
    FILENAME,
    WIDTH,
    HEIGHT,
    NAME,
    DIFFICULT,
    ELEMENTS
} element;

static const struct {
    const char *name;
    element parent;
} elements[ELEMENTS] = {
    [ROOT] = {"annotation", DOCUMENT},
    [FILENAME] = {"filename", ROOT},
    [SIZE] = {"size", ROOT},
    [WIDTH] = {"width", SIZE},
    [HEIGHT] = {"height", SIZE},
    [OBJECT] = {"object", ROOT},
    [NAME] = {"name", OBJECT},
    [DIFFICULT] = {"difficult", OBJECT},
    [BOX] = {"bndbox", OBJECT},
    [XMIN] = {"xmin", BOX},
    [YMIN] = {"ymin", BOX},
    [XMAX] = {"xmax", BOX},
    [YMAX] = {"ymax", BOX},
};

typedef struct {
    XML_Parser parser;
    fl_scene_builder *builder;
    fl_voc_annotation *annotation;
    fl_status status;
    fl_error *error;
    unsigned long line; /* of the failure */
    element open[MAX_DEPTH + 1];
    size_t depth;
    char value[MAX_VALUE_BYTES + 1];
    size_t value_size;
    struct {
        bool has[ELEMENTS];
        fl_object object;
        double corners[CORNERS];
    } current;
} reader;

static void settle(reader *self, fl_status status) {
    if (status == FL_OK)
        return;
    self->status = status;
    self->line = XML_GetCurrentLineNumber(self->parser);
    XML_StopParser(self->parser, XML_FALSE);
}

static fl_status open_element(reader *self, const char *name) {
    element found = OTHER;
    for (element each = ROOT; each < ELEMENTS; each++)
        if (elements[each].parent == self->open[self->depth] && strcasecmp(elements[each].name, name) == 0)
            found = each;
    if (self->depth == 0 && found != ROOT)
        return FL_REJECT(self->error,
                         "it starts with <%.40s>, not <annotation>; export the annotations as Pascal VOC",
                         name);
    if (self->depth == MAX_DEPTH)
        return FL_REJECT(self->error, "the elements are nested past the limit of %d", MAX_DEPTH);
    if (found == OBJECT)
        memset(&self->current, 0, sizeof self->current);
    if (self->current.has[found] && (found == NAME || (found >= BOX && found <= YMAX)))
        return FL_REJECT(self->error, "an <object> has a second <%s>; give each box an <object> of its own",
                         elements[found].name);
    self->current.has[found] = true;
    self->open[++self->depth] = found;
    self->value_size = 0;
    return FL_OK;
}

/* Programs that follow their user's locale write 12,5. Before three digits, a comma could mark thousands. */
static bool parse_number(char *text, double *number) {
    char *comma = strchr(text, ',');
    if (!comma || strlen(comma + 1) == 3)
        return fl_parse_number(text, number);
    *comma = '.';
    bool parsed = fl_parse_number(text, number);
    *comma = ',';
    return parsed;
}

static fl_status read_difficult(reader *self) {
    const char *text = self->value;
    double number = 0;
    bool yes = strcasecmp(text, "true") == 0 || strcasecmp(text, "yes") == 0;
    bool no = !*text || strcasecmp(text, "false") == 0 || strcasecmp(text, "no") == 0 ||
              strcasecmp(text, "unspecified") == 0;
    if (!yes && !no && !fl_parse_number(text, &number))
        return FL_REJECT(self->error, "<difficult> is '%.40s'; it must be 0 or 1", text);
    self->current.object.kind = yes || number != 0 ? FL_OBJECT_DIFFICULT : FL_OBJECT_PLAIN;
    return FL_OK;
}

static fl_status close_object(reader *self) {
    static const element needed[] = {NAME, BOX, XMIN, YMIN, XMAX, YMAX};
    if (!self->current.has[NAME] && !self->current.has[BOX])
        return FL_OK; /* how some tools say that there is no object */
    for (size_t i = 0; i < FL_COUNT(needed); i++)
        if (!self->current.has[needed[i]])
            return FL_REJECT(self->error,
                             "the <object> that ends here has no <%s>; add it, or remove the object",
                             elements[needed[i]].name);
    const double *corners = self->current.corners;
    self->current.object.box = fl_stated_box(corners[0], corners[1], corners[2], corners[3]);
    fl_text_add(&self->annotation->objects, &self->current.object, sizeof(fl_object));
    return self->annotation->objects.failed ? FL_NO_MEMORY(self->error) : FL_OK;
}

static fl_status close_element(reader *self) {
    element closed = self->open[self->depth--];
    fl_voc_annotation *annotation = self->annotation;
    self->value[self->value_size] = '\0';
    self->value_size = 0;
    if (closed == FILENAME) {
        size_t end = strlen(self->value);
        while (end > 0 && strchr(" \t\r\n", self->value[end - 1]))
            self->value[--end] = '\0';
        fl_format(annotation->filename, sizeof annotation->filename, "%s",
                  fl_plain_name(self->value + strspn(self->value, " \t\r\n")));
    }
    fl_class_name_tidy(self->value);
    double side = 0;
    if ((closed == WIDTH || closed == HEIGHT) && parse_number(self->value, &side))
        *(closed == WIDTH ? &annotation->width : &annotation->height) = side;
    if (closed >= XMIN && closed <= YMAX && !parse_number(self->value, &self->current.corners[closed - XMIN]))
        return FL_REJECT(self->error, "<%s> is '%.40s'; it must be a number of pixels, such as 12 or 12.5",
                         elements[closed].name, self->value);
    if (closed == NAME)
        return fl_scene_builder_label(self->builder, self->value, &self->current.object.label, self->error);
    return closed == DIFFICULT ? read_difficult(self) : closed == OBJECT ? close_object(self) : FL_OK;
}

/* Expat may call a handler or two after it is stopped. */
static void on_start(void *context, const XML_Char *name, const XML_Char **attributes) {
    (void)attributes;
    reader *self = context;
    if (self->status == FL_OK)
        settle(self, open_element(self, name));
}

static void on_end(void *context, const XML_Char *name) {
    (void)name;
    reader *self = context;
    if (self->status == FL_OK)
        settle(self, close_element(self));
}

static void on_text(void *context, const XML_Char *text, int size) {
    reader *self = context;
    element inside = self->open[self->depth];
    if (self->status != FL_OK || inside < XMIN)
        return;
    if (self->value_size + (size_t)size > MAX_VALUE_BYTES) {
        settle(self, FL_REJECT(self->error, "<%s> is longer than the limit of %d bytes",
                               elements[inside].name, MAX_VALUE_BYTES));
        return;
    }
    memcpy(self->value + self->value_size, text, (size_t)size);
    self->value_size += (size_t)size;
}

static void on_doctype(void *context, const XML_Char *name, const XML_Char *system, const XML_Char *public_id,
                       int declares) {
    (void)name, (void)system, (void)public_id;
    reader *self = context;
    if (declares)
        settle(self, FL_REJECT(self->error,
                               "the DOCTYPE declares entities or the like, which are never read; remove it"));
}

static void on_skipped_entity(void *context, const XML_Char *name, int is_parameter) {
    (void)is_parameter;
    reader *self = context;
    settle(self, FL_REJECT(self->error, "entities such as &%.40s; are never read; write out its text", name));
}

static fl_status parse(reader *self, const char *path, const fl_text *content) {
    /* XML allows nothing before its declaration, but templates often leave a blank line there. */
    size_t blank = strspn(content->data, " \t\r\n");
    size_t size =
        content->size - blank - (content->size > blank && content->data[content->size - 1] == '\x1A');
    XML_SetUserData(self->parser, self);
    XML_SetElementHandler(self->parser, on_start, on_end);
    XML_SetCharacterDataHandler(self->parser, on_text);
    XML_SetStartDoctypeDeclHandler(self->parser, on_doctype);
    XML_SetSkippedEntityHandler(self->parser, on_skipped_entity);
    if (XML_Parse(self->parser, content->data + blank, (int)size, XML_TRUE) == XML_STATUS_OK)
        return FL_OK;
    if (self->status == FL_OK)
        settle(self, FL_REJECT(self->error, "damaged XML (%s); correct it, or export it again",
                               XML_ErrorString(XML_GetErrorCode(self->parser))));
    for (size_t i = 0; i < blank; i++)
        self->line += content->data[i] == '\n';
    fl_error_prefix(self->error, "%s:%lu", path, self->line);
    return self->status;
}

fl_status fl_voc_annotation_read(const char *path, fl_scene_builder *builder, fl_voc_annotation *annotation,
                                 fl_error *error) {
    *annotation = (fl_voc_annotation){0};
    FL_TRY(fl_require_file(path, error));
    reader self = {.parser = XML_ParserCreate("UTF-8"),
                   .builder = builder,
                   .annotation = annotation,
                   .error = error,
                   .open = {DOCUMENT}};
    fl_text content = {0};
    fl_status status = self.parser ? fl_xml_text_read(path, &content, error) : FL_NO_MEMORY(error);
    if (status == FL_OK)
        status = parse(&self, path, &content);
    fl_text_free(&content);
    XML_ParserFree(self.parser);
    return status;
}
