package pairtest

import (
	"errors"
	"testing"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/runtime/async"
)

// documented is the wiring that docs/watermill.md quotes.
type documented []string

func (brokers documented) open() (async.Backend, error) {
	config := kafka.DefaultSaramaSyncPublisherConfig()
	config.Producer.RequiredAcks = sarama.WaitForAll
	pub, err := kafka.NewPublisher(kafka.PublisherConfig{
		Brokers:               brokers,
		Marshaler:             kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: config,
	}, nil)
	if err != nil {
		return nil, err
	}
	sub, err := kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers:       brokers,
		Unmarshaler:   kafka.DefaultMarshaler{},
		ConsumerGroup: "shop",
	}, nil)
	if err != nil {
		return nil, errors.Join(err, pub.Close())
	}
	return async.FromWatermill(pub, sub), nil
}

func TestTheDocumentedWiringRunsWithoutAWarning(t *testing.T) {
	r := backendtest.NewRig(t, opener(documented(newKafka(t).brokers)))
	r.Must(r.Producer().Do(r.Context(), 1))
	logger, logged := backendtest.LogLines()
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{Logger: logger}, record)
	backendtest.Receive(t, tries)
	if len(logged) > 0 {
		t.Errorf("it logged %s", <-logged)
	}
}
