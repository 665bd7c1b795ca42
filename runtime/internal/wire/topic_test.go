package wire

import (
	"fmt"
	"strings"
	"testing"
)

func TestCheckQueue(t *testing.T) {
	for name, want := range map[string]string{
		"shop": "<nil>", "магазин.dead.eu": "<nil>", strings.Repeat("q", 150): "<nil>",
		"": "required", strings.Repeat("q", 151): "151 bytes",
		"my shop": "a space", "shop\n": "unprintable", "shop\xff": "unprintable",
		"shop.dead": "dead letters", "shop.outbox": "the outbox",
	} {
		if err := CheckQueue(name); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v, want %q", name, err, want)
		}
	}
}

func TestTopicNamesStayAsReleased(t *testing.T) {
	got := fmt.Sprint([]string{
		Topic("shop", ""), Topic("shop", MainQueue), Topic("shop", "heavy"), DeadTopic("shop.heavy"),
		OutboxTopic("shop"),
	})
	if got != "[shop shop shop.heavy shop.heavy.dead shop.outbox]" {
		t.Errorf("got %s", got)
	}
}

func TestTheLongestQueueHasReplyAddressesThatAreAccepted(t *testing.T) {
	base := strings.Repeat("q", maxQueueName)
	if a, b := NewReplyAddress(base), NewReplyAddress(base); a == b || !isReplyAddress(a) {
		t.Errorf("got %s and %s", a, b)
	}
}
