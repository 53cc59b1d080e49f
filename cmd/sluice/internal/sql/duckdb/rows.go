package duckdb

import (
	"bytes"
	"io"
)

// noRowsLine is what DuckDB 1.5.1 prints, in place of nothing, for a result without rows.
const noRowsLine = "{\n"

// A rowWriter passes on the lines of -jsonlines that are JSON.
type rowWriter struct {
	out io.Writer
	// Inside a line that is being passed on, or after a brace that began one and is held back.
	inside, held bool
}

func (w *rowWriter) Write(p []byte) (int, error) {
	kept := make([]byte, 0, len(p)+1)
	for piece := range bytes.Lines(p) {
		if w.held {
			piece, w.held = append([]byte{'{'}, piece...), false
		}
		switch {
		case w.inside || !bytes.HasPrefix([]byte(noRowsLine), piece):
			kept, w.inside = append(kept, piece...), piece[len(piece)-1] != '\n'
		case len(piece) == 1:
			w.held = true
		}
	}
	if _, err := w.out.Write(kept); err != nil {
		return 0, err
	}
	return len(p), nil
}
