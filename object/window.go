package object

import "sync"

// A window holds results in the order in which their work began, however that ends.
type window[T any] []*pending[T]

type pending[T any] struct {
	result T
	done   sync.WaitGroup
}

// add appends a result that needs no work.
func (w *window[T]) add(result T) { *w = append(*w, &pending[T]{result: result}) }

// start has work run in a goroutine of its own.
func (w *window[T]) start(work func() T) {
	p := &pending[T]{}
	p.done.Go(func() { p.result = work() })
	*w = append(*w, p)
}

// drain takes the oldest results out until only so many are left. It stops, and reports false, if yield does.
func (w *window[T]) drain(left int, yield func(T) bool) bool {
	for len(*w) > left {
		p := (*w)[0]
		p.done.Wait()
		(*w)[0] = nil // A result may be large.
		*w = (*w)[1:]
		if !yield(p.result) {
			return false
		}
	}
	return true
}

// wait returns once no work is running.
func (w *window[T]) wait() {
	for _, p := range *w {
		p.done.Wait()
	}
}
