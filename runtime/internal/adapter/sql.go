package adapter

import (
	"reflect"
	"time"
)

const sqlModule = "github.com/ThreeDotsLabs/watermill-sql/"

// adaptSQL lifts the ack deadline. At that, watermill-sql gives a running command to another
// process, and its queue schema acks the rest of the batch unread. A method has its own timeout.
func (p *Pair) adaptSQL() {
	config := configOf(p.Subscriber, sqlModule)
	if !config.IsValid() {
		return
	}
	p.acksLate = true
	set(config.field("AckDeadline"), new(time.Duration))
	// Its SubscribeInitialize creates tables whatever this setting is.
	initializes := config.field("InitializeSchema")
	p.leavesTopics = initializes.Kind() == reflect.Bool && !initializes.Bool()
	// On PostgreSQL, the second of two that create a table at once fails, and a topic has up to two.
	p.initializeAgain = 2
}
