package sqlq

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAnAwaitedRecordIsLookedAtLessOftenWithAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for age, want := range map[time.Duration]time.Duration{
			0:               minLook,
			3 * time.Second: 300 * time.Millisecond,
			time.Hour:       maxLook,
		} {
			now := time.Now()
			w := watcher{waiters: map[subject][]*waiter{
				{key: "due"}:  {{subject: subject{key: "due"}, since: now.Add(-age), next: now}},
				{id: "later"}: {{next: now.Add(time.Minute)}},
			}}
			if due, wait := w.due(); len(due) != 1 || due[0].key != "due" || wait != want {
				t.Errorf("after %v, %d are due, and the next in %v", age, len(due), wait)
			}
		}
	})
}
