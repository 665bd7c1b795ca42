package wire

import "strings"

// A command under flow control is in one of its queue's flow topics, which only a store has. Their
// names have a space, which no queue's name has.

const flowInfix = " flow"

// FlowTopics starts the name of each topic in which a queue's unfinished commands under flow control are.
// It stands for all of them.
func FlowTopics(topic string) string { return topic + flowInfix + "/" }

// BeforeFlow is a prefix of a queue's flow topics, and of those of its wakes and its cancelled commands.
func BeforeFlow(topic string) string { return topic + flowInfix }

// IsRange reports a name made by [FlowTopics] or [LineTopics].
func IsRange(topic string) bool {
	return strings.HasSuffix(topic, "/") && strings.Contains(topic, flowInfix)
}

// InboxTopic has the commands that a worker is to judge when they are due: those that were
// sent, put back or put to sleep.
func InboxTopic(topic string) string { return FlowTopics(topic) + "inbox" }

// SentTopic is the inbox of the new commands that only have to keep their order, so that a
// worker need not see them at once.
func SentTopic(topic string) string { return FlowTopics(topic) + "sent" }

// ReadyTopic has the commands of one level that wait only for a free worker.
func ReadyTopic(topic string, l Level) string { return FlowTopics(topic) + "ready/" + l.String() }

// RunningTopic has the commands that have a lease.
func RunningTopic(topic string) string { return FlowTopics(topic) + "running" }

// LineTopics has the commands that wait for a gate of some kind.
func LineTopics(topic, kind string) string { return FlowTopics(topic) + kind + "/" }

// Topic has the commands that wait in the line for a gate.
func (l Line) Topic(g Gate) string { return FlowTopics(l.Queue) + string(g) + "/" + l.Level.String() }

// LineOf is the inverse of [Line.Topic]. It reports false for any other topic.
func LineOf(topic string) (l Line, g Gate, ok bool) {
	queue, rest, _ := strings.Cut(topic, flowInfix+"/")
	at := strings.LastIndexByte(rest, '/')
	if g, ok = ParseGate(rest[:max(0, at)]); ok {
		l = Line{Queue: queue, Level: LevelIn(map[string]string{Priority: rest[at+1:]}, Normal)}
	}
	return l, g, ok && l.Topic(g) == topic
}

// WakeTopic has each [Wake] for a queue's workers.
func WakeTopic(topic string) string { return topic + flowInfix + ".wakes" }

// IsFlow reports whether topic is one of a queue's flow topics, or that of its wakes or cancelled commands.
func IsFlow(topic string) bool { return strings.Contains(topic, flowInfix) }

// IsUnderFlow reports whether topic is one of a queue's [FlowTopics].
func IsUnderFlow(topic string) bool { return strings.Contains(topic, flowInfix+"/") }
