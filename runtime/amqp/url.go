package amqp

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	neturl "net/url"
	"strconv"
	"strings"

	"github.com/rabbitmq/amqp091-go"
)

type node struct {
	// url is for amqp091, and never has the scheme amqps, since TLS is ours to start.
	url string
	uri amqp091.URI
	// address is safe to show.
	address string
	wish    tuning
}

// errURL quotes nothing: in a URL that does not parse, any part may be the password.
var errURL = errors.New("the URL is not of the form amqp://user:password@host:port/vhost; " +
	"percent-encode any of / ? # % @ or a space in the user, password or vhost")

// parseNodes makes one URL for each of the comma-separated hosts in url.
func parseNodes(url string, forceTLS bool) ([]node, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(url), "://")
	if !ok {
		return nil, errURL
	}
	if forceTLS && strings.EqualFold(scheme, "amqp") {
		scheme = "amqps"
	}
	authority, tail := rest, ""
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		authority, tail = rest[:end], rest[end:]
	}
	at := strings.LastIndex(authority, "@") + 1
	if at == 0 && strings.Contains(tail, "@") {
		// A slash in the password would make its first part the port.
		return nil, errURL
	}
	var nodes []node
	for host := range strings.SplitSeq(authority[at:], ",") {
		host = strings.TrimSpace(host)
		one := "://" + authority[:at] + host + tail
		uri, err := amqp091.ParseURI(scheme + one)
		if err != nil || host == "" && authority[at:] != "" {
			return nil, errURL
		}
		wish, err := parseTuning(scheme + one)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node{
			url:     "amqp" + one,
			uri:     uri,
			address: net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port)),
			wish:    wish,
		})
	}
	return nodes, nil
}

func parseTuning(url string) (tuning, error) {
	u, err := neturl.Parse(url)
	if err != nil {
		return tuning{}, errURL
	}
	number := func(name string, bits int) (uint64, error) {
		n, err := strconv.ParseUint(cmp.Or(u.Query().Get(name), "0"), 10, bits)
		if err != nil {
			return 0, fmt.Errorf("the URL's %s is not a whole number below %d", name, uint64(1)<<bits)
		}
		return n, nil
	}
	frame, badFrame := number("frame_max", 31)
	heartbeat, badHeartbeat := number("heartbeat", 16)
	return tuning{uint32(max(cmp.Or(frame, usualFrame), leastFrame)), uint16(heartbeat)},
		errors.Join(badFrame, badHeartbeat)
}
