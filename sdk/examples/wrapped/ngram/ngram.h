/* A stand-alone engine, which knows nothing of tf-host. It predicts a byte from the places in a text that end as the
 * sequence so far does. */
#ifndef NGRAM_H
#define NGRAM_H

#include <stddef.h>
#include <stdint.h>

#define NGRAM_VOCAB 256

typedef struct ngram_model ngram_model;
typedef struct ngram_sequence ngram_sequence;

/* Reads FOLDER/text.txt. NULL, with errno set, on failure. */
ngram_model* ngram_load(const char* folder);
void ngram_free(ngram_model* model);
size_t ngram_bytes(const ngram_model* model);

/* Takes about `capacity` bytes, for that many tokens. NULL when out of memory. */
ngram_sequence* ngram_start(size_t capacity);
void ngram_end(ngram_sequence* sequence);
size_t ngram_length(const ngram_sequence* sequence);
/* 0 if the sequence is full. */
int ngram_append(ngram_sequence* sequence, uint8_t token);
void ngram_truncate(ngram_sequence* sequence, size_t length);

/* logits: [NGRAM_VOCAB], for the token that follows. */
void ngram_predict(const ngram_model* model, const ngram_sequence* sequence, float* logits);

#endif
