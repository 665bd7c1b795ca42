package pairtest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/asyncgen/asyncgen/internal/testing/backendtest"
	"github.com/asyncgen/asyncgen/internal/testing/testjobs"
	"github.com/asyncgen/asyncgen/internal/testing/testserver"
	"github.com/asyncgen/asyncgen/runtime/async"
	"github.com/asyncgen/asyncgen/runtime/conformance"
)

const partitions = 8

// kafkaPair has the adapter's defaults, but for what is set here.
type kafkaPair struct {
	brokers []string
	group   string
	details *sarama.TopicDetail
	tune    func(*sarama.Config)
	// fewAcks leaves the publisher at its default, where it otherwise waits for all replicas.
	fewAcks bool
	options []async.WatermillOption
}

// impatient has a group notice its changes sooner, and give up on a member before a slow method has ended.
func impatient(c *sarama.Config) {
	group := &c.Consumer.Group
	group.Heartbeat.Interval = 200 * time.Millisecond
	group.Session.Timeout = 3 * time.Second
	group.Rebalance.Timeout = 2 * time.Second
	group.Rebalance.Retry.Backoff = 200 * time.Millisecond
}

func (k kafkaPair) open() (async.Backend, error) {
	config := kafka.SubscriberConfig{
		Brokers:                k.brokers,
		Unmarshaler:            kafka.DefaultMarshaler{},
		ConsumerGroup:          k.group,
		InitializeTopicDetails: k.details,
	}
	if k.tune != nil {
		config.OverwriteSaramaConfig = kafka.DefaultSaramaSubscriberConfig()
		k.tune(config.OverwriteSaramaConfig)
	}
	sub, err := kafka.NewSubscriber(config, nil)
	if err != nil {
		return nil, err
	}
	producer := kafka.DefaultSaramaSyncPublisherConfig()
	if !k.fewAcks {
		producer.Producer.RequiredAcks = sarama.WaitForAll
	}
	pub, err := kafka.NewPublisher(kafka.PublisherConfig{
		Brokers:               k.brokers,
		Marshaler:             kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: producer,
	}, nil)
	if err != nil {
		return nil, err
	}
	return async.FromWatermill(pub, sub, k.options...), nil
}

func startKafka(t testing.TB, opts ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(append(opts, kfake.DefaultNumPartitions(partitions),
		kfake.GroupMinSessionTimeout(time.Second))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	// Kafka gathers the members that join together into one rebalance, by its group.initial.rebalance.delay.ms.
	// The fake has no such setting.
	var lastJoin atomic.Int64
	cluster.ControlKey(int16(kmsg.JoinGroup), func(kmsg.Request) (kmsg.Response, error, bool) {
		lastJoin.Store(time.Now().UnixMilli())
		cluster.SleepControl(func() {
			for time.Since(time.UnixMilli(lastJoin.Load())) < 300*time.Millisecond {
				time.Sleep(10 * time.Millisecond)
			}
		})
		return nil, nil, false
	})
	return cluster
}

func newKafka(t *testing.T) kafkaPair {
	t.Parallel()
	return kafkaPair{brokers: startKafka(t, kfake.AllowAutoTopicCreation()).ListenAddrs(), group: "workers"}
}

func (k kafkaPair) url() string { return "kafka://" + strings.Join(k.brokers, ",") + "/" + k.group }

func TestKafkaConformance(t *testing.T) {
	k := newKafka(t)
	k.tune = func(c *sarama.Config) {
		impatient(c)
		c.Consumer.Group.Session.Timeout, c.Consumer.Group.Rebalance.Timeout = 10*time.Second, backendtest.SlowMethod/2
	}
	conformance.Run(t, opener(k),
		// The partitions are chosen at random.
		"Alone/SendAllKeepsItsOrder",
		// A rebalance drops the acks of the commands that are running, and only a store tells the
		// next process that they have ended.
		"Alone/ASlowMethodRunsOnce", "Alone/WorkersShareWhatWasSentBefore", "Alone/CloseDrains")
}

func TestKafkaAtItsDefaultsRunsWhatWasSentBeforeOnEachPartitionAtOnce(t *testing.T) {
	r := backendtest.NewRig(t, opener(newKafka(t)))
	const calls = 100
	jobs, release := r.Producer(), make(chan struct{})
	for n := range calls {
		r.Must(jobs.Do(r.Context(), n))
	}
	record, tries := backendtest.Record(func(context.Context, int) error { <-release; return nil })
	bus, seen := r.Worker(async.Config{}, record), map[int]bool{}
	for len(seen) < calls {
		if seen[backendtest.Receive(t, tries).N] = true; len(seen) == partitions {
			close(release)
		}
	}
	// The offsets are committed at a stop.
	r.Must(errors.Join(bus.Close(), jobs.Do(r.Context(), calls)))
	r.Worker(async.Config{}, record)
	if try := backendtest.Receive(t, tries); try.N != calls {
		t.Errorf("job %d ran again", try.N)
	}
}

func TestKafkaCreatesTopicsWithTheirDetails(t *testing.T) {
	t.Parallel()
	k := kafkaPair{
		brokers: startKafka(t).ListenAddrs(),
		group:   "workers",
		details: &sarama.TopicDetail{NumPartitions: 2, ReplicationFactor: 1},
	}
	r := backendtest.NewRig(t, opener(k))
	r.Must(r.Producer().Do(r.Context(), 1))
	record, tries := backendtest.Record(nil)
	r.Worker(async.Config{}, record)
	backendtest.Receive(t, tries)
}

func TestKafkaBehindADecoratorLeavesASharedConfigAlone(t *testing.T) {
	k, shared := newKafka(t), kafka.DefaultSaramaSyncPublisherConfig()
	shared.Producer.RequiredAcks = sarama.WaitForAll
	r := backendtest.NewRig(t, opener(k))
	r.Must(r.Producer().Do(r.Context(), 1))
	pub, err := kafka.NewPublisher(kafka.PublisherConfig{
		Brokers:               k.brokers,
		Marshaler:             kafka.DefaultMarshaler{},
		OverwriteSaramaConfig: shared,
	}, nil)
	r.Must(err)
	sub, err := kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers:               k.brokers,
		Unmarshaler:           kafka.DefaultMarshaler{},
		ConsumerGroup:         k.group,
		OverwriteSaramaConfig: shared,
	}, nil)
	r.Must(err)
	decorated, err := message.MessageTransformSubscriberDecorator(func(*message.Message) {})(sub)
	r.Must(err)
	logger, logged := backendtest.LogLines()
	record, tries := backendtest.Record(nil)
	r.Sharing(async.FromWatermill(pub, decorated, async.Competing())).Worker(async.Config{Logger: logger}, record)
	backendtest.Receive(t, tries)
	if shared.Consumer.Offsets.Initial != sarama.OffsetNewest || len(logged) > 0 {
		t.Errorf("the application's other consumers start at %d; it logged %d lines",
			shared.Consumer.Offsets.Initial, len(logged))
	}
}

func TestKafkaSettingsThatLoseCommandsAreRefused(t *testing.T) {
	k := newKafka(t)
	expect := func(err error, fix string) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), fix) || !strings.Contains(err.Error(), "async.AcceptLoss()") {
			t.Errorf("got %v, want %q", err, fix)
		}
	}
	k.fewAcks = true
	_, err := async.New(opener(k)(t), async.Config{Queue: "shop"})
	expect(err, "sarama.WaitForAll")

	k.fewAcks, k.group = false, ""
	for _, k.details = range []*sarama.TopicDetail{nil, {NumPartitions: 1, ReplicationFactor: 1}} {
		bus := backendtest.NewRig(t, opener(k)).Bus(async.Config{})
		expect(errors.Join(register(bus), bus.Start(t.Context())), "set SubscriberConfig.ConsumerGroup")
	}

	k.fewAcks, k.options = true, []async.WatermillOption{async.AcceptLoss()}
	r := backendtest.NewRig(t, opener(k))
	r.Must(testjobs.NewJobsProducer(r.Worker(async.Config{}, func(context.Context, int) error { return nil })).
		Do(t.Context(), 1))
}

func TestKafkaTakesTheDeadLetterOfItsLargestCommand(t *testing.T) {
	k := newKafka(t)
	k.details = &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}
	r := backendtest.NewRig(t, opener(k))
	jobs, size := r.Producer(), 1<<20
	for ; ; size -= 64 {
		err := jobs.Text(t.Context(), 1, strings.Repeat("x", size))
		if err == nil {
			break
		}
		if !errors.Is(err, async.ErrTooLarge) || errors.Is(err, async.ErrMayRun) || size < 1<<20-8<<10 {
			t.Fatalf("%d bytes gave %v", size, err)
		}
	}
	r.Must(jobs.Do(t.Context(), 2))
	record, tries := backendtest.Record(func(context.Context, int) error {
		return async.Permanent(errors.New(strings.Repeat("no\n", 9000)))
	})
	bus := r.Worker(async.Config{}, record)
	backendtest.Receive(t, tries)
	backendtest.Receive(t, tries)
	r.Must(bus.Close())
	dead, err := r.Open(t).Subscribe(t.Context(), r.Queue+".dead")
	r.Must(err)
	letter := backendtest.Receive(t, dead)
	letter.Ack()
	if len(letter.Payload) < size {
		t.Errorf("its dead letter has %d of %d bytes", len(letter.Payload), size)
	}
}

func TestKafkaBrokersMayHaveALowerLimit(t *testing.T) {
	t.Parallel()
	cluster := startKafka(t, kfake.AllowAutoTopicCreation(),
		kfake.BrokerConfigs(map[string]string{"message.max.bytes": "10000"}))
	r := backendtest.NewRig(t, opener(kafkaPair{brokers: cluster.ListenAddrs(), group: "workers"}))
	err := r.Producer().Text(t.Context(), 1, strings.Repeat("x", 20000))
	if !errors.Is(err, async.ErrTooLarge) || errors.Is(err, async.ErrMayRun) {
		t.Errorf("got %v", err)
	}
}

// Each join costs the running method its ack. Were that all, the workers would take it from each other for ever.
func TestKafkaWithoutAStoreFinishesASlowMethodDespiteRebalances(t *testing.T) {
	k := newKafka(t)
	k.tune, k.details = impatient, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}
	r := backendtest.NewRig(t, opener(k))
	record, tries := backendtest.Record(func(_ context.Context, n int) error {
		time.Sleep(time.Duration(n) * backendtest.SlowMethod)
		return nil
	})
	jobs := r.Producer()
	r.Must(errors.Join(jobs.Do(r.Context(), 1), jobs.Do(r.Context(), 0)))
	r.Worker(async.Config{}, record)
	backendtest.Receive(t, tries)
	r.Worker(async.Config{}, record)
	for runs := 2; backendtest.Receive(t, tries).N == 1; runs++ {
		if runs > 2 {
			t.Fatal("it has run twice in one process")
		}
	}
}

func TestKafkaKills(t *testing.T) {
	t.Parallel()
	port, _ := strconv.Atoi(testserver.FreePort(t))
	opts := []kfake.Opt{kfake.Ports(port), kfake.DataDir(t.TempDir()), kfake.AllowAutoTopicCreation()}
	cluster := startKafka(t, opts...)
	url := kafkaPair{brokers: cluster.ListenAddrs(), group: "workers"}.url()
	fleet := backendtest.NewFleet(backendtest.NewRig(t, backendtest.At(url, open)), url)
	// Offsets are committed once a second.
	fleet.UnsentAcks, fleet.ForgottenAcks = backendtest.JobsPerRound, backendtest.JobsPerRound
	fleet.SurviveKills(func(busy func()) {
		busy()
		cluster.Close()
		cluster = startKafka(t, opts...)
	})
}

func TestKafkaWithAStoreGivesUpAFatalJob(t *testing.T) {
	k := newKafka(t)
	fleet := backendtest.NewFleet(backendtest.NewRig(t, backendtest.At(k.url(), open)), k.url())
	fleet.StoreURL = withStore(fleet.Rig)
	fleet.SurviveAFatalJob()
}
