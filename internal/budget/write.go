package budget

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/buffers"
)

// gatherBytes is what one TLS record holds.
const gatherBytes = 16 << 10

// Write sends parts, which it uses up, for as long as the client keeps up, as Transfer
// has it. It returns the bytes sent.
func Write(conn net.Conn, parts *net.Buffers, inTheWay func() bool, patience, timeout time.Duration) (sent int64, err error) {
	if _, plain := conn.(*net.TCPConn); !plain {
		return writeWatched(conn, parts, inTheWay, patience, timeout)
	}
	err = Transfer(inTheWay, patience, timeout, conn.SetWriteDeadline, func() (int64, error) {
		n, err := parts.WriteTo(conn)
		sent += n
		return n, err
	})
	return sent, err
}

// writeWatched is for TLS, which cannot resume a write after a deadline and has no
// vectored one. So a timer watches the progress, and parts are gathered into records.
func writeWatched(conn net.Conn, parts *net.Buffers, inTheWay func() bool, patience, timeout time.Duration) (sent int64, err error) {
	if err := conn.SetWriteDeadline(time.Time{}); err != nil {
		return 0, err
	}
	w := &watchdog{conn: conn, inTheWay: inTheWay, period: min(patience, timeout), timeout: timeout}
	w.mu.Lock()
	w.timer = time.AfterFunc(w.period, w.check)
	w.mu.Unlock()

	record := buffers.Get(gatherBytes)
	defer record.Release()
	for len(*parts) > 0 && err == nil {
		var next []byte
		if first := (*parts)[0]; len(first) >= gatherBytes {
			next, (*parts)[0] = first[:gatherBytes], first[gatherBytes:]
		} else {
			n, _ := parts.Read(record.B) // its one error is the end
			next = record.B[:n]
		}
		if len(next) == 0 {
			continue
		}
		var n int
		n, err = conn.Write(next)
		sent += int64(n)
		w.moved.Add(int64(n))
	}
	if verdict := w.stop(); verdict != nil {
		return sent, verdict
	}
	return sent, err
}

// watchdog breaks a write that has stalled.
type watchdog struct {
	conn            net.Conn
	inTheWay        func() bool
	period, timeout time.Duration
	moved           atomic.Int64 // in this period

	mu      sync.Mutex
	timer   *time.Timer // nil once stopped
	stalled time.Duration
	verdict error
}

func (w *watchdog) check() {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch w.stalled += w.period; {
	case w.timer == nil:
		return
	case w.moved.Swap(0) >= minProgress:
		w.stalled = 0
	case w.inTheWay():
		w.verdict = fmt.Errorf("%w, holding memory that others need", ErrStalled)
	case w.stalled >= w.timeout:
		w.verdict = fmt.Errorf("%w for %v", ErrStalled, w.timeout)
	}
	if w.verdict == nil {
		w.timer.Reset(w.period)
	} else {
		_ = w.conn.SetWriteDeadline(time.Now()) // fails only once closed
	}
}

func (w *watchdog) stop() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	w.timer = nil
	return w.verdict
}
