package adapter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has what is known of watermill-kafka and sarama, from their source.

const (
	kafkaModule = "github.com/ThreeDotsLabs/watermill-kafka/"
	// These are sarama's OffsetOldest and WaitForAll.
	offsetOldest, waitForAll = -2, -1
	// kafkaHeadroom is what a new command must leave free of the producer's limit, so that its
	// retries and its dead letter fit too.
	kafkaHeadroom = 4 << 10

	orAcceptLoss = ", or give FromWatermill the option async.AcceptLoss()"
)

var (
	errFewAcks = errors.New("the Kafka publisher is told that a command is stored before the replicas have it, " +
		"so a broker's failure may lose it; " +
		"set its Producer.RequiredAcks to sarama.WaitForAll" + orAcceptLoss)
	errNoGroup = errors.New("the Kafka subscriber has no ConsumerGroup, so each process runs every command, " +
		"and a restart skips or repeats them; " +
		"set SubscriberConfig.ConsumerGroup" + orAcceptLoss)
)

func (p *Pair) adaptKafkaPublisher() {
	producer := configOf(p.Publisher, kafkaModule).field("OverwriteSaramaConfig", "Producer")
	if acks := producer.field("RequiredAcks"); acks.CanInt() {
		p.Driver.System = "kafka"
		// Its producer is running already, so this cannot be changed.
		if acks.Int() != waitForAll {
			p.Driver.Unfit = errFewAcks
		}
	}
	if limit := producer.field("MaxMessageBytes"); limit.CanInt() {
		p.maxCommand = int(limit.Int()) - kafkaHeadroom
	}
}

func (p *Pair) adaptKafkaSubscriber() {
	config := configOf(p.Subscriber, kafkaModule)
	if !config.IsValid() {
		return
	}
	group := config.field("ConsumerGroup")
	if !group.IsValid() || !config.field("OverwriteSaramaConfig", "Consumer", "Offsets", "Initial").CanInt() {
		p.Driver.Warnings = append(p.Driver.Warnings,
			"this release of watermill-kafka is unknown; "+
				"see that it has a ConsumerGroup, and that Consumer.Offsets.Initial is sarama.OffsetOldest")
		return
	}
	// More subscriptions would only be more members of the group, and more rebalances.
	p.parallel = true
	if group.IsZero() {
		// Giving it a group would repeat all that the topic has kept.
		p.unfitToConsume = errNoGroup
		return
	}
	config.field("OverwriteSaramaConfig").unshare().field("Consumer", "Offsets", "Initial").SetInt(offsetOldest)
}

// checkSize refuses a new command whose dead letter might not fit.
func (p *Pair) checkSize(msg *message.Message) error {
	if p.maxCommand <= 0 || msg.Metadata[wire.Attempt] != "" || msg.Metadata[wire.DeadReason] != "" {
		return nil
	}
	if size := len(msg.UUID) + wire.Size(msg.Metadata) + len(msg.Payload); size > p.maxCommand {
		return driver.TooLarge(fmt.Errorf("the message has %d bytes, "+
			"and Kafka's Producer.MaxMessageBytes leaves room for %d", size, p.maxCommand))
	}
	return nil
}

// isTooLargeForKafka knows the texts of sarama's own refusal, and of the broker's.
func isTooLargeForKafka(err error) bool {
	return says(err, "larger than configured Producer.MaxMessageBytes") ||
		says(err, "kafka server: Message was too large") ||
		says(err, "kafka server: The request included message batch larger than")
}

// leavesTopicsToKafka reports the error that watermill-kafka gives, at its defaults, for every
// topic that is to be initialized.
func leavesTopicsToKafka(err error) bool { return says(err, "InitializeTopicDetails is empty") }

func says(err error, text string) bool { return err != nil && strings.Contains(err.Error(), text) }
