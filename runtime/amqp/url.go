package amqp

import (
	"errors"
	"net"
	"strconv"
	"strings"

	"github.com/rabbitmq/amqp091-go"
)

type node struct {
	url string
	// address is safe to show.
	address string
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
		one := scheme + "://" + authority[:at] + host + tail
		uri, err := amqp091.ParseURI(one)
		if err != nil || host == "" && authority[at:] != "" {
			return nil, errURL
		}
		nodes = append(nodes, node{url: one, address: net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))})
	}
	return nodes, nil
}
