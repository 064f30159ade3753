package ingest

import (
	"bytes"
	"errors"
	"io"
	"os"
)

// spool copies a pipe to a file that vanishes when it is closed, so that it can be measured and
// read again without being held in memory.
func spool(in io.Reader) (*os.File, error) {
	file, err := namelessFile()
	if err != nil {
		return nil, err
	}
	if _, err := io.Copy(file, in); err != nil {
		_ = file.Close() // Nothing in it is wanted.
		return nil, err
	}
	return file, nil
}

// maxSpooledLineBytes is what the longest line can take in any encoding.
const maxSpooledLineBytes = 4 * maxRecordBytes

// untilLongLine ends a stream within a line that is sure to be refused, so that one with no line
// end does not first fill the disk. What is wrong with the copy is then reported as for a file.
type untilLongLine struct {
	in        io.Reader
	lineBytes int
}

func (r *untilLongLine) Read(p []byte) (int, error) {
	if r.lineBytes > maxSpooledLineBytes {
		return 0, io.EOF
	}
	n, err := r.in.Read(p)
	if r.lineBytes += n; bytes.IndexByte(p[:n], '\n') >= 0 || bytes.IndexByte(p[:n], '\r') >= 0 {
		r.lineBytes = 0
	}
	return n, err
}

// namelessFile returns a temporary file that vanishes when it is closed, or the process is killed.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "rootmeta-load-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
