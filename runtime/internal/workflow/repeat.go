package workflow

import "fmt"

// In a test, a workflow runs again from the top after each of its first so many steps, and then after every
// hundredth, since that takes ever longer.
const repeatedSteps, repeatEvery = 200, 100

// repetition is how a test finds a workflow that does not take the same way twice.
type repetition struct {
	// before has the places that the last pass came to, and visited those of this one.
	before, visited []place
}

const notRepeatable = "the workflow is not repeatable: run again from the top, it %s; " +
	"read the clock, random numbers and all else that may change inside async.Step"

// repeat follows a new step.
func (p *Pass) repeat() {
	if n := len(p.steps); p.isTest() && (n <= repeatedSteps || n%repeatEvery == 0) {
		p.checkLive()
		p.exit(stop{again: true})
	}
}

func (p *Pass) visit(at place) {
	if !p.isTest() {
		return
	}
	if i := len(p.visited); i < len(p.before) && !at.is(p.before[i]) {
		way := fmt.Sprintf("came to the step %v in place of %v", at, p.before[i])
		p.exit(stop{End: End{Diverged: fmt.Sprintf(notRepeatable, way)}})
	}
	p.visited = append(p.visited, at)
}

// hasLeftOut describes a method that has returned before it came as far as the last pass, or returns nothing.
func (p *Pass) hasLeftOut() string {
	if len(p.visited) >= len(p.before) {
		return ""
	}
	return fmt.Sprintf(notRepeatable, fmt.Sprint("returned before the step ", p.before[len(p.visited)]))
}
