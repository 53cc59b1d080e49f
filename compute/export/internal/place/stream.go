package place

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"sluice/offload/store"
)

const (
	partBytes = 8 << 20
	// wholeBytes is the size up to which an object is read in one request.
	wholeBytes   = 4 << 20
	abortTimeout = 2 * time.Second
)

// Writer makes an object, and holds at most one part of it. An error is sticky.
type Writer struct {
	ctx    context.Context //nolint:containedctx // io.Writer has no room for it
	place  Place
	name   string
	upload store.Upload // nil before the first part
	part   []byte
	parts  int
	err    error
}

// Create begins an object, which must be finished or aborted.
func (p Place) Create(ctx context.Context, name string) *Writer {
	return &Writer{ctx: ctx, place: p, name: name}
}

// Size is how much has been written.
func (w *Writer) Size() int64 { return int64(w.parts)*partBytes + int64(len(w.part)) }

// Err is the store's failure, if there was one.
func (w *Writer) Err() error { return w.err }

func (w *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && w.err == nil; {
		if len(w.part) == partBytes {
			if w.err = w.send(); w.err == nil {
				w.part, w.parts = w.part[:0], w.parts+1
			}
			continue
		}
		n := min(len(rest), partBytes-len(w.part))
		w.part, rest = append(w.part, rest[:n]...), rest[n:]
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

func (w *Writer) send() error {
	return w.place.call(w.ctx, "writing", w.name, func(ctx context.Context, name string) (err error) {
		if w.upload == nil {
			upload, err := w.place.store.Begin(ctx, name)
			if err != nil {
				return err
			}
			w.upload = upload
		}
		return w.upload.Part(ctx, w.parts+1, int64(w.parts)*partBytes, w.part)
	})
}

// Finish makes the object durable.
func (w *Writer) Finish() error {
	switch {
	case w.err != nil:
	case w.upload == nil:
		w.err = w.place.Put(w.ctx, w.name, w.part)
	default:
		if w.err = w.send(); w.err == nil {
			w.err = w.place.call(w.ctx, "finishing", w.name, w.complete)
		}
	}
	if w.err != nil {
		w.Abort()
	}
	w.upload = nil
	return w.err
}

// complete takes an upload that is gone for done, if the object is there: the first reply was lost.
func (w *Writer) complete(ctx context.Context, name string) error {
	err := w.upload.Complete(ctx)
	if errors.Is(err, store.ErrNotFound) {
		if size, unknown := w.place.store.Size(ctx, name); unknown == nil && size == w.Size() {
			return nil
		}
	}
	return err
}

// Abort discards an object that was not finished. What it cannot, a purge finds.
func (w *Writer) Abort() {
	if w.upload != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.ctx), abortTimeout)
		defer cancel()
		_ = w.upload.Abort(ctx)
		w.upload = nil
	}
}

// Open reads an object of a known size.
func (p Place) Open(ctx context.Context, name string, size int64) *io.SectionReader {
	return io.NewSectionReader(&ranges{ctx: ctx, place: p, name: name, size: size}, 0, size)
}

type ranges struct {
	ctx   context.Context //nolint:containedctx // io.ReaderAt has no room for it
	place Place
	name  string
	size  int64

	once  sync.Once
	whole []byte // of a small object
	err   error
}

func (r *ranges) ReadAt(p []byte, offset int64) (int, error) {
	if r.size > wholeBytes {
		if err := r.read(p, offset); err != nil {
			return 0, err
		}
		return len(p), nil
	}
	r.once.Do(func() {
		r.whole = make([]byte, r.size)
		r.err = r.read(r.whole, 0)
	})
	if r.err != nil {
		return 0, r.err
	}
	return copy(p, r.whole[offset:]), nil
}

func (r *ranges) read(p []byte, offset int64) error {
	if len(p) == 0 {
		return nil
	}
	return r.place.call(r.ctx, "reading", r.name, func(ctx context.Context, name string) error {
		body, err := r.place.store.Get(ctx, name, offset, int64(len(p)))
		if err != nil {
			return err
		}
		_, err = io.ReadFull(body, p)
		return errors.Join(err, body.Close())
	})
}
