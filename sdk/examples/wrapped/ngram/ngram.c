#include "ngram.h"

#include <stdio.h>
#include <stdlib.h>

/* How many of the last tokens a prediction looks at. */
#ifndef NGRAM_ORDER
#define NGRAM_ORDER 16
#endif

enum { kLongestText = 1 << 16, kLongestPath = 4096 };

struct ngram_model {
  size_t length;
  uint8_t text[kLongestText]; /* read as a ring, so that it never ends */
};

struct ngram_sequence {
  size_t capacity;
  size_t length;
  uint8_t tokens[];
};

ngram_model* ngram_load(const char* folder) {
  char path[kLongestPath];
  snprintf(path, sizeof(path), "%s/text.txt", folder);
  FILE* file = fopen(path, "rb");
  if (file == NULL) return NULL;
  ngram_model* model = malloc(sizeof(*model));
  if (model != NULL) model->length = fread(model->text, 1, sizeof(model->text), file);
  fclose(file);
  return model;
}

void ngram_free(ngram_model* model) { free(model); }

size_t ngram_bytes(const ngram_model* model) { return sizeof(*model); }

ngram_sequence* ngram_start(size_t capacity) {
  ngram_sequence* sequence = calloc(1, sizeof(*sequence) + capacity);
  if (sequence != NULL) sequence->capacity = capacity;
  return sequence;
}

void ngram_end(ngram_sequence* sequence) { free(sequence); }

size_t ngram_length(const ngram_sequence* sequence) { return sequence->length; }

int ngram_append(ngram_sequence* sequence, uint8_t token) {
  if (sequence->length == sequence->capacity) return 0;
  sequence->tokens[sequence->length++] = token;
  return 1;
}

void ngram_truncate(ngram_sequence* sequence, size_t length) {
  if (length < sequence->length) sequence->length = length;
}

/* How many of the sequence's last tokens stand just before `place` in the text. */
static size_t match_before(const ngram_model* model, size_t place, const ngram_sequence* sequence) {
  size_t matched = 0;
  for (; matched < NGRAM_ORDER && matched < sequence->length; ++matched) {
    place = (place == 0 ? model->length : place) - 1;
    if (model->text[place] != sequence->tokens[sequence->length - 1 - matched]) break;
  }
  return matched;
}

void ngram_predict(const ngram_model* model, const ngram_sequence* sequence, float* logits) {
  for (size_t token = 0; token < NGRAM_VOCAB; ++token) logits[token] = -20;
  for (size_t place = 0; place < model->length; ++place) {
    const float score = 2.0F * (float)match_before(model, place, sequence);
    if (score > logits[model->text[place]]) logits[model->text[place]] = score;
  }
}
