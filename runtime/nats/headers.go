package nats

import (
	"net/textproto"
	"net/url"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// idHeader is named as watermill-nats names it.
	idHeader = "_watermill_message_uuid"
	// exactHeader has, as a URL query, the metadata that a header cannot carry as it is.
	exactHeader = "async-exact"
	// serverPrefix starts the headers that the server acts on.
	// With Nats-Msg-Id kept, it would drop a retry as a duplicate.
	serverPrefix = "Nats-"
	// nameBytes are those that a header's name may have.
	nameBytes = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&'*+.^_`|~-"
)

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// asHeader is what the client makes of a value.
func asHeader(value string) string { return textproto.TrimString(lineBreaks.Replace(value)) }

func isHeaderName(key string) bool {
	isToken := key != "" && strings.Trim(key, nameBytes) == ""
	return isToken && !strings.HasPrefix(key, serverPrefix) && key != exactHeader
}

func encode(subject string, msg *message.Message) *nats.Msg {
	header, exact := make(nats.Header, len(msg.Metadata)+1), url.Values{}
	set := func(key, value string) {
		named := isHeaderName(key)
		if named {
			header.Set(key, asHeader(value))
		}
		if !named || asHeader(value) != value {
			exact.Set(key, value)
		}
	}
	for key, value := range msg.Metadata {
		set(key, value)
	}
	set(idHeader, msg.UUID)
	if len(exact) > 0 {
		header.Set(exactHeader, exact.Encode())
	}
	// Any other stream that has the subject then refuses it.
	header.Set(jetstream.ExpectedStreamHeader, subject)
	return &nats.Msg{Subject: subject, Header: header, Data: msg.Payload}
}

// decode cannot fail, so that the bus gets to judge whatever a foreign producer sends.
func decode(header nats.Header, data []byte) *message.Message {
	msg := message.NewMessage("", data)
	for key, values := range header {
		if !strings.HasPrefix(key, serverPrefix) && key != exactHeader {
			msg.Metadata[key] = strings.Join(values, ", ")
		}
	}
	exact, _ := url.ParseQuery(header.Get(exactHeader))
	for key := range exact {
		// A program that does not know of this header passes it on, whatever it has changed of the others.
		if value := exact.Get(key); !isHeaderName(key) || asHeader(value) == header.Get(key) {
			msg.Metadata[key] = value
		}
	}
	msg.UUID = msg.Metadata[idHeader]
	delete(msg.Metadata, idHeader)
	return msg
}
