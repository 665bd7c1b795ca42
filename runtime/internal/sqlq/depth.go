package sqlq

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/asyncgen/asyncgen/runtime/internal/driver"
)

// depth counts as [driver.Depth.Add] does.
func (e *Engine) depth(ctx context.Context, topic string, limit int) (d driver.Depth, err error) {
	queue, state := driver.Locate(topic)
	of := driver.Filter{Topic: queue}
	if state != driver.Ready {
		of.In = &state
	}
	if d, err = e.countDepth(ctx, filter{}.inTopic(of), limit); err != nil || !d.Cut || d.Waiting == limit {
		return d, err
	}
	// The rows that are not due in one state have hidden those that are in the next.
	d = driver.Depth{
		Delayed: d.Delayed, Running: d.Running, Holding: d.Holding, HasCancelled: d.HasCancelled, Cut: true,
	}
	first, last := of.States()
	for state := first; err == nil && state <= last && d.Waiting < limit; state++ {
		due := filter{}.inTopic(driver.Filter{Topic: queue, In: &state})
		if state != driver.Blocked {
			due = due.and(`due <= {now}`)
		}
		var part driver.Depth
		part, err = e.countDepth(ctx, due, limit-d.Waiting)
		addWaiting(&d, part)
	}
	return d, err
}

func addWaiting(d *driver.Depth, part driver.Depth) {
	d.Waiting += part.Waiting
	d.Order += part.Order
	d.Limit += part.Limit
	d.Rate += part.Rate
	d.LimitAndRate += part.LimitAndRate
	d.Free += part.Free
	d.Keyed += part.Keyed
	d.Oldest = max(d.Oldest, part.Oldest)
}

// countDepth counts the first rows of a filter, whose only argument is the topic.
func (e *Engine) countDepth(ctx context.Context, f filter, limit int) (d driver.Depth, err error) {
	running, err := e.runningCondition(ctx)
	if err != nil {
		return d, err
	}
	blocked := fmt.Sprint(`state = `, int(driver.Blocked))
	waiting := `NOT ` + running + ` AND (due <= {now} OR ` + blocked + `)`
	atGate := blocked + ` AND line <> order_key AND `
	var counts []string
	for _, condition := range []string{
		waiting,
		`NOT ` + running + ` AND due > {now} AND NOT ` + blocked,
		running,
		blocked + ` AND line = order_key`,
		atGate + `rate_key = ''`,
		atGate + `limit_key = ''`,
		atGate + `limit_key <> '' AND rate_key <> ''`,
		`turn < 0`,
		waiting + ` AND NOT ` + blocked + ` AND NOT ` + mayBeHeld,
		waiting + ` AND NOT ` + blocked + ` AND ` + mayBeHeld,
	} {
		counts = append(counts, `count(CASE WHEN `+condition+` THEN 1 END)`)
	}
	counts = append(counts, `coalesce({now} - min(CASE WHEN due > 0 AND token = 0 THEN due END), 0)`,
		fmt.Sprint(`EXISTS (SELECT 1 FROM {messages} {by due} WHERE topic = $1 AND state = `, int(driver.Cancelled),
			` AND due <= {now})`))
	u := brief
	if limit > steerSize {
		u = slow
	}
	var oldest int64
	// As a query of its own, the time is worked out once, and not for each row.
	err = e.read(ctx, u, `SELECT `+strings.ReplaceAll(strings.Join(counts, ", "), "{now}", "(SELECT {now})")+
		` FROM (SELECT state, due, token, line, turn, order_key, limit_key, rate_key, gather_key
		FROM {messages} {by due} WHERE `+f.where+`
		ORDER BY state, due LIMIT $2) AS counted`, append(f.args, limit), func(row Scanner) error {
		return row.Scan(&d.Waiting, &d.Delayed, &d.Running,
			&d.Order, &d.Limit, &d.Rate, &d.LimitAndRate, &d.Holding, &d.Free, &d.Keyed, &oldest,
			&d.HasCancelled)
	})
	d.Oldest = time.Duration(max(0, oldest)) * time.Microsecond
	d.Cut = d.Waiting+d.Delayed+d.Running >= limit
	return d, err
}
