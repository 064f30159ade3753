// Package ingest brings files into tables: legacy JSON metadata by migration, and CSV, TSV and
// JSON Lines by loading.
//
// A file is read to its end and judged before anything is written, and is never changed. What
// cannot be read exactly is [region.ErrInvalid], with the file's name and the place.
package ingest
