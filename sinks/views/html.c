/* Writes the page: its style, its content as JSON, and the script that draws the content. */
#include "sinks/views/html.h"

#include "core/containers.h"
#include "sinks/output.h"

#include <string.h>

/* As plain read-only bytes, which cost the library no relocations. scripts/html.mk names the files for make. */
#define EMBED(name, path)                                                                                      \
    __asm__(".pushsection .rodata." #name ",\"a\"\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection\n"); \
    extern const char name[] HIDDEN /* NOLINT(bugprone-macro-parentheses) */

EMBED(html_style, "sinks/views/html/page.css");
EMBED(html_elements_script, "sinks/views/html/elements.js");
EMBED(html_charts_script, "sinks/views/html/charts.js");
EMBED(html_tables_script, "sinks/views/html/tables.js");
EMBED(html_page_script, "sinks/views/html/page.js");

static void put(struct output *output, const char *text)
{
    output_write(output, text, strlen(text));
}

/* With no '<' in it, no name can end the element that holds it, or open a comment there. */
static void put_content(struct output *output, const json_t *content)
{
    char *text = memory_checked(json_dumps(content, JSON_COMPACT | JSON_REAL_PRECISION(12)));
    for (const char *at = text; *at;) {
        size_t size = strcspn(at, "<");
        output_write(output, at, size);
        put(output, at[size] ? "\\u003c" : "");
        at += size + (at[size] != '\0');
    }
    free(text);
}

int html_write(const char *path, const json_t *content)
{
    struct output output;
    int error = output_open(&output, path);
    if (error)
        return error;
    put(&output, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                 "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                 "<meta http-equiv=\"Content-Security-Policy\" "
                 "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
                 "<title>zprof</title>\n<style>\n");
    put(&output, html_style);
    put(&output,
        "</style>\n<body>\n<noscript>This page is drawn by its own script. Allow scripts to see it.</noscript>\n"
        "<script type=\"application/json\" id=\"content\">");
    put_content(&output, content);
    put(&output, "</script>\n<script>\n\"use strict\";\n");
    put(&output, html_elements_script);
    put(&output, html_charts_script);
    put(&output, html_tables_script);
    put(&output, html_page_script);
    put(&output, "</script>\n");
    return output_close(&output);
}
