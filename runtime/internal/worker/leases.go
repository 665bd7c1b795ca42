package worker

import (
	"github.com/asyncgen/asyncgen/runtime/internal/leases"
	"github.com/asyncgen/asyncgen/runtime/internal/wire"
)

// This file has the lease in a record, which a delivery gets where its server gives it none.

// recordLease reports whether the command may run. If not, the result says why.
func (c *Consumer) recordLease(d *delivery) (r result, ok bool) {
	if d.taken != nil || !c.transport.Unleased() {
		return r, true
	}
	id := d.msg.UUID
	if d.unnamed {
		id = ""
	}
	var found leases.Finding
	d.recorded, found = c.cfg.Recorded.Take(leases.Try{
		Key:    wire.LeaseKey(d.service, d.topic, id, &d.head, d.msg.Payload),
		Unique: id != "" && !d.head.Sent.IsZero(),
		Copy:   d.msg.Metadata[wire.Copy] != "",
	})
	delete(d.msg.Metadata, wire.Copy)
	switch found {
	case leases.Running:
		return result{kind: runsElsewhere, wait: leases.Length}, false
	case leases.Crashed:
		return result{kind: crashed}, false
	case leases.Repeat:
		return result{kind: repeat}, false
	}
	return r, true
}

// hasSpentItsTry reports whether a fate, once it is stored, leaves nothing for another delivery of the message to do.
func (d *delivery) hasSpentItsTry(f *fate) bool {
	return d.recorded != nil && f.action == ack && (d.result.ran() || d.result.kind == crashed)
}
