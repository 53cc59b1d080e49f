package pulsarproto

import (
	"context"
	"sync"
	"time"
)

// line runs jobs off the reader, in order. Unlike a task, a job never makes the
// reader wait for room: whoever adds one bounds them. Only the reader adds.
type line struct {
	mu   sync.Mutex
	jobs []func() // the first is running
}

// idle reports whether every job has finished.
func (l *line) idle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.jobs) == 0
}

// queueUp adds a job to a line. Its context ends with the reader, or timeout after this call.
func (s *session) queueUp(l *line, timeout time.Duration, job func(context.Context) error, failed func(error)) {
	deadline := time.Now().Add(timeout)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.jobs = append(l.jobs, func() {
		ctx, cancel := context.WithDeadline(s.tasks.ctx, deadline)
		defer cancel()
		if err := s.contain(func() error { return job(ctx) }); err != nil {
			failed(err)
		}
	})
	if len(l.jobs) == 1 {
		s.tasks.running.Go(l.run)
	}
}

func (l *line) run() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.jobs) > 0 {
		job := l.jobs[0]
		l.mu.Unlock()
		job()
		l.mu.Lock()
		l.jobs[0] = nil
		l.jobs = l.jobs[1:]
	}
	l.jobs = nil
}
