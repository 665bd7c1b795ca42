package directive

import (
	"errors"
	"fmt"
	"slices"
)

// ofSignals has the options that mean something for a command which no method runs.
var ofSignals = []string{
	"signal", "name", "was", "keys", "queue", "wasqueue", "index", "keep", "expires", "allow", "lenient", "besteffort",
}

// checkWorkflow is given the names of the mark's options.
func (o *Options) checkWorkflow(given []string) error {
	switch {
	case o.Workflow && o.Tx:
		return errors.New("a workflow commits each step by itself, so it cannot be tx; " +
			"remove tx, and have the workflow call a method that is marked tx")
	case o.Workflow && o.Signal != "":
		return errors.New("a signal is a command that no method runs, so it cannot be a workflow; " +
			"remove signal=, and have the workflow call async.Await for a signal of another interface")
	case o.Signal == "":
		return nil
	}
	for _, name := range given {
		if !slices.Contains(ofSignals, name) {
			return fmt.Errorf("a signal is a command that no method runs, so the option %s has no meaning for it; "+
				"remove that", name)
		}
	}
	return nil
}
