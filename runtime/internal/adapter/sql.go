package adapter

import (
	"errors"
	"reflect"
	"strings"
	"time"
)

// This file has what is known of particular pairs, from their source.

// quirks are the ways in which a subscriber departs from Watermill's conventions.
type quirks struct {
	// parallel says that one subscription delivers several messages at once.
	parallel bool
	// acksLate says that it passes an ack on only after it has ended the message's context.
	acksLate bool
	// initializeAgain is how often SubscribeInitialize may fail only because another process is doing the same.
	initializeAgain int
	// unfit is why it must not be consumed, or nil.
	unfit error
}

const (
	kafkaModule = "github.com/ThreeDotsLabs/watermill-kafka/"
	sqlModule   = "github.com/ThreeDotsLabs/watermill-sql/"
	// These are sarama's OffsetOldest and WaitForAll.
	offsetOldest, waitForAll = -2, -1

	noGroup = "the Kafka subscriber has no ConsumerGroup, so each process runs every command, and a restart skips or repeats them; set SubscriberConfig.ConsumerGroup"
)

func (p *Pair) adaptKafka() {
	if acks := configOf(p.Publisher, kafkaModule).field("OverwriteSaramaConfig", "Producer", "RequiredAcks"); acks.CanInt() {
		if p.Driver.System = "kafka"; acks.Int() != waitForAll {
			// Its producer is running already, so this cannot be changed.
			p.Driver.Warnings = append(p.Driver.Warnings,
				"Kafka confirms a command before its replicas have it, so a broker's failure may lose it; set the publisher's Producer.RequiredAcks to sarama.WaitForAll")
		}
	}
	config := configOf(p.Subscriber, kafkaModule)
	if !config.IsValid() {
		return
	}
	details, group := config.field("InitializeTopicDetails"), config.field("ConsumerGroup")
	if !details.IsValid() || !group.IsValid() || !config.field("OverwriteSaramaConfig", "Consumer", "Offsets", "Initial").CanInt() {
		p.Driver.Warnings = append(p.Driver.Warnings, "this release of watermill-kafka is unknown; see that it has a ConsumerGroup, and that Consumer.Offsets.Initial is sarama.OffsetOldest")
		return
	}
	// More subscriptions would only be more members of the group, and more rebalances.
	p.parallel = true
	switch {
	case !group.IsZero():
		config.field("OverwriteSaramaConfig").unshare().field("Consumer", "Offsets", "Initial").SetInt(offsetOldest)
	case details.IsZero() && isFrom(reflect.ValueOf(p.Subscriber), kafkaModule):
		p.unfit = errors.New(noGroup)
	default:
		// The first release ran such a pair, so it still runs. Giving it a group would repeat all that the topic has kept.
		p.Driver.Warnings = append(p.Driver.Warnings, noGroup)
	}
}

// leavesTopicsToKafka reports the error that watermill-kafka gives, at its defaults, for every topic that is to be initialized.
func leavesTopicsToKafka(err error) bool {
	return err != nil && strings.Contains(err.Error(), "InitializeTopicDetails is empty")
}

// adaptSQL lifts the ack deadline. At that, watermill-sql gives a running command to another
// process, and its queue schema acks the rest of the batch unread. A method has its own timeout.
func (p *Pair) adaptSQL() {
	config := configOf(p.Subscriber, sqlModule)
	if p.acksLate = config.IsValid(); p.acksLate {
		set(config.field("AckDeadline"), new(time.Duration))
		// On PostgreSQL, the second of two that create a table at once fails, and a topic has up to two.
		p.initializeAgain = 2
	}
}
