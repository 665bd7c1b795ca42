package contract

import "slices"

// workflows refuses a change after which a workflow under way would repeat its calls, or miss a signal.
func (c *comparison) workflows(before *message) {
	const newCommand = "keep it as it was, and give the new one to a new command"
	switch was, now := before.Signal, c.after.Signal; {
	case before.Workflow && !c.after.Workflow:
		c.refuse("keep workflow", "workflow was removed, so one that is under way would make all of its calls again")
	case slices.Equal(was, now):
	case len(was) == 0:
		c.refuse("keep the command, and give the signal another name",
			"it has become a signal, so no method would run the commands that wait")
	case len(now) == 0:
		c.refuse("keep signal=", "signal= was removed, so the workflows that await it would never get it")
	default:
		c.refuse(
			newCommand, "the key of its signal changed from %s to %s, so the workflows that await it would miss it",
			keyName(was), keyName(now),
		)
	}
}
