package backendtest

import (
	"slices"
	"testing"
	"testing/synctest"

	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/memory"
)

// rule is a scenario that goes through the public API, and so knows nothing of how a backend stores anything.
//
// The package whose rule it is runs it in fake time, through [RunRules]. A backend runs those
// that are part of its contract, in real time. make test-long runs all of them on every backend.
type rule struct {
	// owner is the package of runtime/internal whose rule it is.
	owner, name string
	run         func(*Rig)
	traits
}

type traits int

const (
	// needsStore is a rule that needs one.
	// The next two need a feature that the backend's driver declares, or else a store.
	needsStore traits = 1 << iota
	needsDeadLetters
	needsReplies
	// needsLeases is about the backend alone.
	needsLeases
	// needsFakeTime would take too long on a real backend.
	needsFakeTime
	// differsBesideStore needs no store, and takes another way if there is one.
	differsBesideStore
	// contract is a rule that reaches a statement or a request of a backend's which no other does.
	contract
)

func rules() []rule {
	const stored, long = needsStore | contract, needsStore | needsFakeTime
	return []rule{
		{"transport", "WorkersShareWhatWasSentBefore", workersShare, contract},
		{"transport", "DelaysAreNeverEarly", delaysAreNeverEarly, differsBesideStore | contract},
		{"transport", "CloseDrains", closeDrains, contract},
		{"transport", "CloseGivesUp", closeGivesUp, contract},
		{"transport", "WatermillContract", watermillContract, needsLeases | contract},
		{"transport", "CallbacksPassTheBacklog", callbacksPassTheBacklog, 0},

		{"scheduler", "AMethodThatWaitsForATicketLendsItsWorker", aMethodThatWaitsForATicketLendsItsWorker, needsStore},
		{"scheduler", "ABusyProcessKeepsNothingFromAnIdleOne", aBusyProcessKeepsNothingFromAnIdleOne, needsStore},
		{"scheduler", "AnInterruptedCommandKeepsItsPlace", anInterruptedCommandKeepsItsPlace, stored},
		{"scheduler", "WhatWasFetchedAheadIsGivenBack", whatWasFetchedAheadIsGivenBack, stored},
		{"scheduler", "ManyWorkersStartEveryPriority", manyWorkersStartEveryPriority, stored},
		{"scheduler", "ManySlowMethodsPassNoOrderedCommand", manySlowMethodsPassNoOrderedCommand, stored},

		{"worker", "WorkersAreBounded", workersAreBounded, 0},
		{"worker", "RetriesEndAsADeadLetter", retriesEndAsADeadLetter, contract},
		{"worker", "BadMessagesStallNothing", badMessagesStallNothing, contract},
		{"worker", "RollingDeploy", rollingDeploy, 0},
		{"worker", "TxCommitsOnce", txCommitsOnce, stored},
		{"worker", "TxRollsBack", txRollsBack, stored},
		{"worker", "TxAnswersAgain", txAnswersAgain, needsStore},
		{"worker", "SnoozesSpendNoAttempt", snoozesSpendNoAttempt, needsStore},

		{"sender", "SendAllKeepsItsOrder", sendAllKeepsItsOrder, differsBesideStore | contract},
		{"sender", "SendAllTakesOptions", sendAllTakesOptions, needsStore},
		{"sender", "OneBadElementFailsAll", oneBadElementFailsAll, needsStore},
		{"sender", "CallsGetTheirOwnAnswers", callsGetTheirOwnAnswers, needsReplies | contract},
		{"sender", "ACallIsNotStartedLate", aCallIsNotStartedLate, needsReplies},

		{"control", "FlippingTheSwitchRunsEachCallOnce", flippingTheSwitchRunsEachCallOnce, 0},
		{
			"control", "APauseHoldsCommandsAndLetsRunningOnesFinish", aPauseHoldsCommandsAndLetsRunningOnesFinish,
			contract,
		},
		{"control", "ControlsReachOtherProcessesAndPersist", controlsReachOtherProcessesAndPersist, stored},

		{"deadletters", "DeadLetters", deadLetters, needsDeadLetters | contract},
		{"deadletters", "ConcurrentReplays", concurrentReplays, needsDeadLetters | contract},
		{"deadletters", "DeadLettersAreGroupedByCause", deadLettersAreGroupedByCause, stored},

		{"dedupe", "Dedupe", dedupe, stored},
		{"dedupe", "DedupeExpires", dedupeExpires, stored},
		{"dedupe", "DeletingFreesTheKey", deletingFreesTheKey, needsStore},
		{"dedupe", "DedupedCalls", dedupedCalls, needsStore},
		{"dedupe", "CancellingFreesTheKey", cancellingFreesTheKey, needsStore},

		{"outcomes", "TicketFollowsItsCommand", ticketFollowsItsCommand, stored},
		{"outcomes", "TicketOfADeadLetter", ticketOfADeadLetter, needsStore},
		{"outcomes", "TrackRefuses", trackRefuses, needsStore},
		{"outcomes", "Callbacks", callbacks, needsStore},

		{"schedules", "RestartsRepeatNoTick", restartsRepeatNoTick, needsStore},
		{"roster", "WorkersAreListed", workersAreListed, stored},
		{"inspect", "BusyIsReady", busyIsReady, stored},

		{"backlog", "TheBacklogShowsWhatWaits", theBacklogShowsWhatWaits, stored},
		{"backlog", "TheBacklogIsPaged", theBacklogIsPaged, stored},
		{"backlog", "TheBacklogIsPagedBothWays", theBacklogIsPagedBothWays, stored},
		{"backlog", "ASearchInStepsMissesNothing", aSearchInStepsMissesNothing, stored},
		{"backlog", "CancelledCommandsNeverStart", cancelledCommandsNeverStart, stored},
		{"backlog", "CancellingWhatRuns", cancellingWhatRuns, stored},
		{"backlog", "ACancellationComesBeforeADeath", aCancellationComesBeforeADeath, stored},
		{"backlog", "SteeringJoinsATransaction", steeringJoinsATransaction, stored},
		{"backlog", "CancellationsRace", cancellationsRace, needsStore},

		{"history", "TheHistoryTellsWhatHappened", theHistoryTellsWhatHappened, needsStore},
		{"history", "TheHistoryIsSearched", theHistoryIsSearched, needsStore},
		{"history", "TheHistoryIsPagedBothWays", theHistoryIsPagedBothWays, needsStore},
		{"history", "Resending", resending, needsStore},
		{"history", "IndexesSelectInEachList", indexesSelectInEachList, needsStore},
		{"erasure", "ErasingReachesEveryState", erasingReachesEveryState, needsStore},
		{"erasure", "WhatRunsLeavesNothing", whatRunsLeavesNothing, needsStore},
		{"erasure", "AnErasedCommandCannotRunTwice", anErasedCommandCannotRunTwice, needsStore},
		{"erasure", "ErasingReachesWhatNoWorkerHasRead", erasingReachesWhatNoWorkerHasRead, needsStore},
		{"erasure", "ErasingRacesWithSendsAndEnds", erasingRacesWithSendsAndEnds, needsStore},
		{"erasure", "ErasingAWorkflowReachesAllThatItHasCalled", erasingAWorkflowReachesAllThatItHasCalled, needsStore},
		{"erasure", "AnErasedCallAnswersSo", anErasedCallAnswersSo, needsStore},
		{"encryption", "StepsAreEncrypted", stepsAreEncrypted, needsStore},
		{"encryption", "TheBackendGetsNothingPlain", theBackendGetsNothingPlain, contract},
		{"encryption", "TheStoreGetsNothingPlain", theStoreGetsNothingPlain, needsStore},
		{"encryption", "KeysAreRotated", keysAreRotated, needsStore},
		{"encryption", "ACipherIsTurnedOn", aCipherIsTurnedOn, needsStore},
		{"flow", "SequencesKeepTheirOrder", sequencesKeepTheirOrder, stored},
		{"flow", "ADeadLetterHoldsItsSequence", aDeadLetterHoldsItsSequence, stored},
		{"flow", "NoOtherEndHolds", noOtherEndHolds, needsStore},
		{"flow", "ADelayedCommandJoinsWhenItIsDue", aDelayedCommandJoinsWhenItIsDue, needsStore},
		{"flow", "AMessageWithoutKeysJoins", aMessageWithoutKeysJoins, needsStore},
		{"flow", "ABacklogWithoutKeysKeepsItsOrder", aBacklogWithoutKeysKeepsItsOrder, needsStore},
		{"flow", "NestedCallsWaitTheirTurn", nestedCallsWaitTheirTurn, needsStore},
		{"flow", "LimitsHoldAcrossProcessesAndQueues", limitsHoldAcrossProcessesAndQueues, stored},
		{"flow", "ABusyKeyStarvesNoOther", aBusyKeyStarvesNoOther, needsStore},
		{"flow", "NewNumbersApplyToTheBacklog", newNumbersApplyToTheBacklog, needsStore},
		{"flow", "ALowerLimitHoldsWhatIsReady", aLowerLimitHoldsWhatIsReady, needsStore},
		{"flow", "APausedQueueHoldsNoLimit", aPausedQueueHoldsNoLimit, needsStore},
		{"flow", "RatesAreNeverOver", ratesAreNeverOver, needsStore},
		{"flow", "OnlyTheNewestDuplicateRuns", onlyTheNewestDuplicateRuns, needsStore},
		{"flow", "NoSendIsLostToADuplicateThatHasStarted", noSendIsLostToADuplicateThatHasStarted, needsStore},
		{"flow", "CancellingTheSurvivorRevivesNone", cancellingTheSurvivorRevivesNone, needsStore},
		{"flow", "SetLimitReachesEachProcessAndPersists", setLimitReachesEachProcessAndPersists, needsStore},
		{"flow", "SnoozeAllHoldsBackAKey", snoozeAllHoldsBackAKey, stored},
		{"flow", "CancellingASequenceStartsNoneOfIt", cancellingASequenceStartsNoneOfIt, stored},
		{"flow", "ARepeatReplacesNoNewerDuplicate", aRepeatReplacesNoNewerDuplicate, needsStore},
		{"flow", "ADuplicateTakesNothingFromTheOlder", aDuplicateTakesNothingFromTheOlder, needsStore},
		{"flow", "AnOverdueDebouncePassesNobody", anOverdueDebouncePassesNobody, needsStore},
		{"flow", "ACallThatWaitsCanSnoozeAll", aCallThatWaitsCanSnoozeAll, needsStore},
		{"flow", "Withdrawing", withdrawing, stored},
		{"flow", "Priorities", priorities, needsStore},

		{"batches", "ThenFollowsEveryKindOfEnd", thenFollowsEveryKindOfEnd, stored},
		{"batches", "AFailedBatchRunsNothing", aFailedBatchRunsNothing, needsStore},
		{"batches", "AnEmptyBatchEndsAtOnce", anEmptyBatchEndsAtOnce, needsStore},
		{"batches", "WhatIsNoMember", whatIsNoMember, needsStore},
		{"batches", "MembersUnderFlowControl", membersUnderFlowControl, needsStore},
		{"batches", "ALargeBatchIsStaged", aLargeBatchIsStaged, needsStore},
		{"batches", "ABatchJoinsATransaction", aBatchJoinsATransaction, stored},
		{"batches", "ProgressExpires", progressExpires, needsStore},

		{"workflow", "AWorkflowGoesOnInAnotherProcess", aWorkflowGoesOnInAnotherProcess, stored},
		{"workflow", "CallsWaitWithNoWorker", callsWaitWithNoWorker, stored},
		{"workflow", "ManyCommandsAreOneStep", manyCommandsAreOneStep, needsStore},
		{"workflow", "AStepsErrorIsToldAgainOnceAStepFollows", aStepsErrorIsToldAgainOnceAStepFollows, needsStore},
		{"workflow", "AttemptsCountFromTheLastStep", attemptsCountFromTheLastStep, needsStore},
		{
			"workflow", "AFailedCallIsADeadLetterThatAReplayMakesAgain", aFailedCallIsADeadLetterThatAReplayMakesAgain,
			stored,
		},
		{"workflow", "AWorkflowThatDivergesRunsNothing", aWorkflowThatDivergesRunsNothing, needsStore},
		{"workflow", "BuildsRunAWorkflowByTurns", buildsRunAWorkflowByTurns, needsStore},
		{"workflow", "ACallerGivesUpAndTheWorkflowGoesOn", aCallerGivesUpAndTheWorkflowGoesOn, needsStore},
		{"workflow", "TheOldestSignalIsTakenOnce", theOldestSignalIsTakenOnce, needsStore},
		{"workflow", "SignalsWakeAsManyWorkflows", signalsWakeAsManyWorkflows, stored},
		{"workflow", "ASignalStoredInTimeBeatsTheTimeout", aSignalStoredInTimeBeatsTheTimeout, needsStore},
		{
			"workflow", "ACancellationThatMeetsAChargeLeadsToTheRefund", aCancellationThatMeetsAChargeLeadsToTheRefund,
			stored,
		},
		{"workflow", "TheContextIsLiveUpToTheCancellation", theContextIsLiveUpToTheCancellation, needsStore},
		{"workflow", "WorkflowsUnderFlowControl", workflowsUnderFlowControl, needsStore},
		{"workflow", "AFailedCompensationIsADeadLetter", aFailedCompensationIsADeadLetter, needsStore},
		{"workflow", "AReplayMakesEachFailedCallAgain", aReplayMakesEachOfSeveralFailedCallsAgain, needsStore},
		{"workflow", "ACallThatIsMadeAgainKeepsToItsDedupeKey", aCallThatIsMadeAgainKeepsToItsDedupeKey, needsStore},
		{"workflow", "OneCancellationEndsAWorkflowAndItsCall", oneCancellationEndsAWorkflowAndItsCall, needsStore},
		{"workflow", "ACancellationPassesAddedSteps", aCancellationPassesTheStepsThatWereAdded, long},
		{"workflow", "ACancellationMeetsAnAddedWait", aCancellationThatMeetsAnAddedWaitLeavesADeadLetter, needsStore},
		{"workflow", "RemovedStepsHoldUpNoCancellation", aWorkflowWhoseLastStepsWereRemovedCanBeCancelled, long},
		{"workflow", "ABatchIsToldOneThing", aBatchIsToldOneThing, needsStore},
		{"workflow", "ACallThatNeedsAnAncestorsTurnFails", aCallThatNeedsAnAncestorsTurnFails, needsStore},
		{"workflow", "AMiddlewaresDeadlineSpendsAnAttempt", aMiddlewaresDeadlineSpendsAnAttempt, long},
		{"workflow", "StepsNeedAWorkflow", stepsNeedAWorkflow, needsStore},
		{"workflow", "BadStepsAreRefused", badStepsAreRefused, needsStore},
		{"workflow", "WhatIsNotRecordedPointsToStep", whatIsNotRecordedPointsToStep, needsStore},
		{"workflow", "OnlyDeferredFunctionsRunOn", aWorkflowThatIsPutAsideRunsOnlyItsDeferredFunctions, needsStore},
		{"workflow", "AWorkflowHasAtMostTenThousandSteps", aWorkflowHasAtMostTenThousandSteps, long},
		{"workflow", "TheTimeoutBoundsTheRunning", theTimeoutBoundsTheRunningBetweenTwoWaits, long},
		{"workflow", "SignalsAndStepsExpire", signalsExpireAndStepsGoWithTheHistory, long},

		{"gather", "ARunStartsWhenItIsFull", aRunStartsWhenItIsFull, stored},
		{"gather", "ARunStartsWhenItsFirstCallHasWaited", aRunStartsWhenItsFirstCallHasWaited, needsStore},
		{"gather", "CallsOfAnotherLanguageAreGathered", callsOfAnotherLanguageAreGathered, needsStore},
		{"gather", "ARunIsBoundedInBytes", aRunIsBoundedInBytes, long},
		{"gather", "OneBadElementEndsAlone", oneBadElementEndsAlone, long},
		{"gather", "AnOutageCostsFewRuns", anOutageCostsFewRuns, long},
		{"gather", "ManyBadElementsTakeNoGoodOneWithThem", manyBadElementsTakeNoGoodOneWithThem, long},
		{"gather", "AClusterOfBadElementsIsNoOutage", aClusterOfBadElementsIsNoOutage, long},
		{"gather", "ADrainGivesNoCallAnothersError", aDrainGivesNoCallAnothersError, long},
		{"gather", "EachCallKeepsItsOwnRetryAfter", eachCallKeepsItsOwnRetryAfter, long},
		{"gather", "ASnoozeAppliesToAllOfARun", aSnoozeAppliesToAllOfARun, long},
		{"gather", "ALimitAndARateCountRuns", aLimitAndARateCountRuns, long},
		{"gather", "ARunIsOneTransaction", aRunIsOneTransaction, stored},
		{"gather", "ACallThatHasEndedJoinsNoRun", aCallThatHasEndedJoinsNoRun, long},

		{"expiry", "ACommandThatIsLateExpires", aCommandThatIsLateExpires, differsBesideStore | contract},
		{"expiry", "ExpiryCountsFromFallingDue", expiryCountsFromFallingDue, long},
		{"expiry", "WhatIsHeldUpExpiresToo", whatIsHeldUpExpiresToo, stored},
		{"expiry", "ExpiredCommandsSpendNoRate", expiredCommandsSpendNoRate, long},
		{"expiry", "AWorkflowExpiresOnlyBeforeItsFirstStep", aWorkflowExpiresOnlyBeforeItsFirstStep, long},

		{"inspect", "OneSearchFindsCommandsInEveryState", oneSearchFindsCommandsInEveryState, stored},
		{"inspect", "ASearchOfTheHistoryInStepsMissesNothing", aSearchOfTheHistoryInStepsMissesNothing, stored},
		{"inspect", "AWorkflowsStoryHasItsStepsAndSignals", aWorkflowsStoryHasItsStepsAndSignals, stored},
		{"inspect", "RunNowCountsWhatItMoves", runNowCountsWhatItMovesAndACancelledCommandIsFound, stored},
		{"inspect", "SchedulesArePagedBothWays", schedulesArePagedBothWays, stored},
		{"inspect", "ACancelledCommandNeedsAWorker", aCancelledCommandNeedsAWorker, stored},
		{"inspect", "ReadyIsWhatCouldStart", readyIsWhatCouldStart, stored},

		{"progress", "ProgressOutlastsATry", progressOutlastsATry, stored},

		{"schedules", "SchedulesTickOnce", schedulesTickOnce, needsStore},
		{"schedules", "SchedulesObeyControls", schedulesObeyControls, needsStore},
		{"schedules", "SchedulesAreListed", schedulesAreListed, stored},
		{"schedules", "AScheduleJoinsATransaction", aScheduleJoinsATransaction, stored},
	}
}

// fitsBesideStore reports a rule in which a store beside the backend has a part.
func (r rule) fitsBesideStore() bool { return r.traits&^(contract|needsLeases) != 0 }

// fits reports whether a rule can hold on a backend alone.
func (r rule) fits(backend async.Backend) bool {
	_, isStore := backend.(async.Store)
	switch {
	case r.traits&needsLeases != 0:
		return declares(backend, "Leases")
	case r.traits&needsDeadLetters != 0:
		return declares(backend, "DeadLetters")
	case r.traits&needsReplies != 0:
		return declares(backend, "Replies")
	}
	return isStore || r.traits&needsStore == 0
}

// RunRules runs a package's rules in fake time: on a store, and on a Watermill pair beside one.
func RunRules(t *testing.T, owner string) {
	own := slices.DeleteFunc(rules(), func(r rule) bool { return r.owner != owner })
	if len(own) == 0 {
		t.Fatalf("%s has no rules", owner)
	}
	for _, rule := range own {
		run := func(name string, asPair bool) {
			t.Run(name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) { rule.run(inMemory(t, asPair)) })
			})
		}
		run(rule.name, false)
		if rule.fitsBesideStore() {
			run(rule.name+"BesideAPair", true)
		}
	}
}

func inMemory(t *testing.T, asPair bool) *Rig {
	queue := memory.New()
	t.Cleanup(func() { _ = queue.Close() })
	r := NewRig(t, func(testing.TB) async.Backend { return queue })
	r.Patient = true
	r.Dump = dumpOf(queue)
	if asPair {
		store := memory.New()
		r.Dump = dumpOf(store)
		t.Cleanup(func() { _ = store.Close() })
		r.Open = func(testing.TB) async.Backend { return async.FromWatermill(queue, queue, async.Competing()) }
		r.OpenStore = func(testing.TB) async.Store { return store }
	}
	return r
}

func dumpOf(store async.Store) func() string {
	return func() string { return string(store.AsyncStore().(interface{ Dump() []byte }).Dump()) }
}

// RunStored runs the rules of some packages in real time, each on a rig of its own whose store can be dumped.
func RunStored(t *testing.T, fresh func(*testing.T) *Rig, owners ...string) {
	for _, rule := range rules() {
		if slices.Contains(owners, rule.owner) && rule.traits&(needsStore|needsFakeTime) == needsStore {
			t.Run(rule.name, func(t *testing.T) {
				t.Parallel()
				r := fresh(t)
				r.Patient = true
				rule.run(r)
			})
		}
	}
}

// RunContract runs, in real time, the rules that are a backend's contract, and under make test-long all that fit it.
// openStore is nil unless there is a store beside the backend.
// Subscriptions must compete, and keep messages until a consumer comes.
func RunContract(t *testing.T, open Opener, openStore func(testing.TB) async.Store) {
	backend := open(t)
	for _, rule := range rules() {
		fits := openStore == nil && rule.fits(backend) || openStore != nil && rule.fitsBesideStore()
		if !fits || rule.traits&needsFakeTime != 0 || rule.traits&contract == 0 && !testserver.IsLong() {
			continue
		}
		t.Run(rule.name, func(t *testing.T) {
			r := NewRig(t, open)
			r.OpenStore, r.Patient = openStore, true
			rule.run(r)
		})
	}
}
