package async

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"golang.org/x/time/rate"

	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// queue is one consumed topic.
type queue struct {
	// name is [MainQueue], or the name in a queue= option.
	name, topic string
	// workers has a token for each delivery in hand.
	workers chan struct{}
	limiter *rate.Limiter
}

// routedQueues names the queues that registered commands are sent to, and those that they have only left.
func (c *core) routedQueues() (current, left []string) {
	for _, route := range *c.routes.Load() {
		current = append(current, cmp.Or(route.spec.Queue, MainQueue))
		left = append(left, route.spec.WasQueues...)
	}
	left = slices.DeleteFunc(left, func(name string) bool { return slices.Contains(current, name) })
	return current, left
}

func (c *core) consumedQueues() ([]*queue, error) {
	current, left := c.routedQueues()
	routed := slices.Compact(slices.Sorted(slices.Values(slices.Concat(current, left))))
	for _, name := range c.cfg.Consume {
		if !slices.Contains(routed, name) {
			return nil, fmt.Errorf("Config.Consume names the queue %q, but the registered commands use %q", name, routed)
		}
	}
	var queues []*queue
	untuned := false
	for _, name := range routed {
		if len(c.cfg.Consume) > 0 && !slices.Contains(c.cfg.Consume, name) {
			if slices.Contains(left, name) {
				c.cfg.Logger.Warn("async: Config.Consume leaves out a queue in wasqueue=, so another process must consume it", "queue", name)
			}
			continue
		}
		settings, tuned := c.cfg.Queues[name]
		untuned = untuned || !tuned && name != MainQueue && !slices.Contains(left, name)
		q := &queue{
			name:    name,
			topic:   wire.Topic(c.cfg.Queue, name),
			workers: make(chan struct{}, cmp.Or(settings.Workers, c.cfg.Workers)),
		}
		if settings.Rate > 0 {
			q.limiter = rate.NewLimiter(rate.Limit(settings.Rate), max(1, settings.Burst))
		}
		queues = append(queues, q)
	}
	// Processes may share one Config, so settings for a queue without routes are
	// fine. Beside a dedicated queue without settings, they are likely a misspelling.
	for _, name := range slices.Sorted(maps.Keys(c.cfg.Queues)) {
		if untuned && name != MainQueue && !slices.Contains(routed, name) {
			return nil, fmt.Errorf("Config.Queues names the queue %q, but the registered commands use %q; correct it, or give each dedicated queue an entry", name, routed)
		}
	}
	return queues, nil
}
