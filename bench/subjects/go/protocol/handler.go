package protocol

import "k8s.io/client-go/tools/cache"

// Handler is the event handler of every Go subject. It counts adds and updates.
type Handler struct {
	cache.ResourceEventHandlerFuncs
	Adds, Updates *Tally
}

// NewHandler serves a sync command. If that asks for it, field reads each object's spec.
func NewHandler(sync Command, field func(obj any) int64) *Handler {
	if !sync.Read {
		field = func(any) int64 { return 0 }
	}
	h := &Handler{Adds: NewTally(sync.Count), Updates: NewTally(sync.Events)}
	h.AddFunc = func(obj any) { h.Adds.Add(field(obj)) }
	h.UpdateFunc = func(_, obj any) { h.Updates.Add(field(obj)) }
	return h
}

// Scan is one round of a list command: the number of items and, if asked for, their checksum.
func Scan[T any](list Command, items []T, field func(obj any) int64) (count int, checksum int64) {
	if list.Read {
		for _, item := range items {
			checksum += field(item)
		}
	}
	return len(items), checksum
}
