package migrate

import (
	"context"
	"sync"
	"time"

	"sluice/internal/id"
)

const (
	// readers is how many partitions a gateway compares, or copies back, at a time.
	readers = 4
	// A job that nobody has asked about for jobPatience is ended and forgotten.
	jobPatience = 2 * time.Minute
	maxJobs     = 1 << 20
)

// jobs is work on partitions that takes longer than a call. It is lost with its gateway,
// and begins again on the next owner when that is asked about it.
type jobs struct {
	mu      sync.Mutex
	all     map[jobKey]*job
	closed  bool
	turns   chan struct{}
	running sync.WaitGroup
}

type jobKey struct {
	action action
	run    string
	log    id.Log
}

type job struct {
	stop  context.CancelFunc
	asked time.Time // by the jobs' mu, as are the rest
	state any
	err   error
}

// task is a running job's hold on its record.
type task struct {
	jobs *jobs
	job  *job
}

// report sets what the next survey finds.
func (t task) report(state any) {
	t.jobs.mu.Lock()
	defer t.jobs.mu.Unlock()
	t.job.state = state
}

// turn waits until the task may read, and returns the end of that.
func (t task) turn(ctx context.Context) (done func(), err error) {
	select {
	case t.jobs.turns <- struct{}{}:
		return func() { <-t.jobs.turns }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// poll starts a job unless it has been, and returns what it last reported. A job that has
// failed says so once, and then begins again. With no work, poll only looks.
func (j *jobs) poll(ctx context.Context, key jobKey, work func(context.Context, task) error) (state any, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if found := j.all[key]; found != nil {
		if found.asked = time.Now(); found.err != nil {
			delete(j.all, key)
		}
		return found.state, found.err
	}
	if work == nil || j.closed || len(j.all) >= maxJobs {
		return nil, nil
	}
	if j.all == nil {
		j.all, j.turns = map[jobKey]*job{}, make(chan struct{}, readers)
	}
	started := &job{asked: time.Now()}
	ctx, started.stop = context.WithCancel(ctx)
	j.all[key] = started
	j.running.Go(func() {
		defer started.stop()
		err := work(ctx, task{j, started})
		j.mu.Lock()
		defer j.mu.Unlock()
		started.err = err
	})
	return nil, nil
}

func (j *jobs) expire(now time.Time) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for key, found := range j.all {
		if now.Sub(found.asked) > jobPatience {
			found.stop()
			delete(j.all, key)
		}
	}
}

// close waits for the jobs, whose context has ended.
func (j *jobs) close() {
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	j.running.Wait()
}
