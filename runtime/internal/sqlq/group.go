package sqlq

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// work is one caller's part of a group. It happens whole, or not at all.
type work struct {
	// finish and set are conditions: the lease must be held, and each record written.
	finish *hold
	set    []driver.Record

	insert      []Row
	acks, nacks []Lease
	claim       Claim
}

// attempt is how one try of some work ended.
type attempt struct {
	claimed []Row
	err     error
	fault   Fault
	// maybe says that it may have committed, and shared that the error was a whole group's.
	maybe, shared bool
}

func (a attempt) unmet() bool {
	return errors.Is(a.err, driver.ErrConflict) || errors.Is(a.err, driver.ErrLeaseLost)
}

// commitGroup gives each request its attempt, and closes w.
func (e *Engine) commitGroup(ctx context.Context, w Writer, group []*request) {
	shared := len(group) > 1
	fail := func(err error, committing bool) {
		fault := e.db.Classify(err)
		for _, r := range group {
			r.attempt = attempt{err: err, fault: fault, maybe: committing && fault == Lost, shared: shared}
		}
	}
	for {
		var spoiled bool
		var err error
		if group, spoiled, err = meetConditions(ctx, w, group); err == nil && !spoiled {
			break
		}
		w.Close()
		if err == nil && len(group) > 0 {
			w, err = e.db.Writer(ctx)
		}
		if err != nil || len(group) == 0 {
			fail(cmp.Or(err, driver.ErrConflict), false)
			return
		}
	}
	defer w.Close()
	var step Step
	for _, r := range group {
		step.Delete = append(step.Delete, r.acks...)
		step.Release = append(step.Release, r.nacks...)
		step.Insert = append(step.Insert, r.insert...)
		if r.claim.Limit > 0 {
			step.Claims = append(step.Claims, r.claim)
		}
	}
	result, err := w.Apply(ctx, step, true)
	if err != nil {
		fail(err, true)
		return
	}
	for _, r := range group {
		if r.claim.Limit > 0 {
			r.claimed, result.Claimed = result.Claimed[0], result.Claimed[1:]
		}
	}
}

// meetConditions applies the group's conditions, and returns the requests that
// met theirs. If another met some but not all, the transaction is spoiled.
func meetConditions(ctx context.Context, w Writer, group []*request) (met []*request, spoiled bool, err error) {
	var step Step
	for _, r := range group {
		if r.finish != nil {
			step.Delete = append(step.Delete, r.finish.Lease)
		}
		step.Set = append(step.Set, r.set...)
	}
	if len(step.Delete)+len(step.Set) == 0 {
		return group, false, nil
	}
	// One order for all processes keeps groups from deadlocking.
	slices.SortFunc(step.Set, func(a, b driver.Record) int { return cmp.Compare(a.Key, b.Key) })
	for i := range step.Set {
		step.Set[i].Value = orEmpty(step.Set[i].Value)
	}
	result, err := w.Apply(ctx, step, false)
	if err != nil {
		return group, false, err
	}
	deleted, written := setOf(result.Deleted), setOf(result.Written)
	for _, r := range group {
		changed := false
		for _, rec := range r.set {
			if written[rec.Key] {
				changed = true
			} else {
				r.err = driver.ErrConflict
			}
		}
		if r.finish != nil && deleted[r.finish.Token] {
			changed = true
		} else if r.finish != nil {
			r.err = driver.ErrLeaseLost
		}
		if r.err == nil {
			met = append(met, r)
		} else if changed {
			spoiled = true
		}
	}
	return met, spoiled, nil
}

func setOf[T comparable](list []T) map[T]bool {
	set := make(map[T]bool, len(list))
	for _, v := range list {
		set[v] = true
	}
	return set
}
