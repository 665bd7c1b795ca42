package simulation

import (
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// sabotage is a fault that is planted between the buses and their servers.
type sabotage int

const (
	// losesRetries drops each third attempt.
	losesRetries sabotage = iota + 1
	// ignoresLeases stores the messages of a settlement whose lease is lost.
	ignoresLeases
	// forgetsDoneMarks lets a tx command that has committed begin again.
	forgetsDoneMarks
	// dropsFlags counts a leased row as cancelled, and leaves it as it is.
	dropsFlags
	// hidesWaiters keeps the blocked rows from each round, and hidesSequences the first rows of a sequence.
	hidesWaiters
	hidesSequences
	// countsTwice doubles a batch's tally.
	countsTwice
	// endsTriesEarly says of each try over a Watermill pair that it has ended.
	endsTriesEarly
	// dropsNotices tells one of the processes of no row.
	dropsNotices
	// keepsTallies does not forget the tally of a batch.
	keepsTallies
	// erasesNoRows and erasesNoHistory each leave out a part of an erasure.
	erasesNoRows
	erasesNoHistory
	// forgetsFailures takes the failed tries from each retry.
	forgetsFailures
	// ignoresLeasesOfSteps tells a worker whose lease is lost that its step is recorded.
	ignoresLeasesOfSteps
	// forgetsSteps stores no step that sends a command, and forgetsAnswers no answer that a workflow records itself.
	forgetsSteps
	forgetsAnswers
	// dropsWakes lets no signal wake a workflow.
	dropsWakes
)

func (s sabotage) loses(msg *message.Message) bool {
	return s == losesRetries && msg.Metadata[wire.Attempt] == "3"
}

// write returns what the store is given in place of a write.
func (s sabotage) write(w driver.Write) driver.Write {
	if w.Settle != nil && w.Settle.Next != nil && s.loses(w.Settle.Next.Message) {
		w.Settle = &driver.Settlement{Lease: w.Settle.Lease}
	}
	if w.Settle != nil && w.Settle.Next != nil && s == forgetsFailures {
		delete(w.Settle.Next.Message.Metadata, wire.Failures)
	}
	if w.Note != nil && (s == forgetsSteps && len(w.Put) > 0 || s == forgetsAnswers && w.Settle != nil) {
		w.Note = &driver.Note{Lease: w.Note.Lease}
	}
	return w
}

func TestItFindsPlantedFaults(t *testing.T) {
	for _, planted := range []struct {
		name     string
		sabotage sabotage
		shows    func(scenario) bool
		want     string
	}{
		{"losesRetries", losesRetries, hasStoreOnly, "never ended"},
		{"ignoresLeases", ignoresLeases, hasStoreOnly, "ended more than once"},
		{"forgetsDoneMarks", forgetsDoneMarks, hasStore, "did not write exactly once"},
		{"dropsFlags", dropsFlags, hasOnlyPlainSends, "started after it was cancelled"},
		{"hidesWaiters", hidesWaiters, hasFlow, "which nobody has"},
		{"hidesSequences", hidesSequences, hasFlow, "has passed"},
		{"countsTwice", countsTwice, hasMany, "follows its batch before"},
		{"endsTriesEarly", endsTriesEarly, hasPair, "never ended"},
		{"dropsNotices", dropsNotices, hasStoreOnly, "has an idle worker"},
		{"keepsTallies", keepsTallies, hasMany, "is left after all has expired"},
		{"erasesNoRows", erasesNoRows, hasErasure, "started after it was erased"},
		{"erasesNoHistory", erasesNoHistory, hasErasure, "was erased, and the store has"},
		{"forgetsFailures", forgetsFailures, hasStoreOnly, "lacks a failed try"},
		{"ignoresLeasesOfSteps", ignoresLeasesOfSteps, hasWorkflows, "has recorded a step after it lost"},
		{"forgetsSteps", forgetsSteps, hasWorkflows, "has queued greeting twice"},
		{"forgetsAnswers", forgetsAnswers, hasWorkflows, "was told two things"},
		{"dropsWakes", dropsWakes, hasWorkflows, "waits beside its signal"},
	} {
		t.Run(planted.name, func(t *testing.T) {
			for seed := uint64(1); seed <= 1000; seed++ {
				if !planted.shows(scenarioOf(seed)) {
					continue
				}
				_, broken := run(t, seed, planted.sabotage)
				if strings.Contains(strings.Join(broken, "\n"), planted.want) {
					return
				}
			}
			t.Errorf("no seed says %q", planted.want)
		})
	}
}

func hasStoreOnly(s scenario) bool { return s.wiring == storeOnly }
func hasStore(s scenario) bool     { return s.wiring != brokerOnly }
func hasFlow(s scenario) bool      { return s.controlled }
func hasMany(s scenario) bool      { return s.many }
func hasErasure(s scenario) bool   { return s.erases }
func hasWorkflows(s scenario) bool { return s.hasWorkflows }
func hasPair(s scenario) bool      { return s.pair && hasStore(s) }

func hasOnlyPlainSends(s scenario) bool { return hasStoreOnly(s) && !s.controlled && !s.many }
