package maintenance

import "context"

// job does one kind of work in the background, always for the latest goal. Its zero value is idle.
type job struct {
	goal string
	// stop returns once the work has ended.
	stop func()
}

// pursue does nothing if the goal is the same. Otherwise it ends the old work before it starts the new.
func (j *job) pursue(ctx context.Context, goal string, work func(context.Context)) {
	if j.stop != nil && j.goal == goal {
		return
	}
	j.end()
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	j.goal, j.stop = goal, func() { cancel(); <-done }
	go func() {
		defer close(done)
		work(ctx)
	}()
}

func (j *job) end() {
	if j.stop != nil {
		j.stop()
		j.stop = nil
	}
}
