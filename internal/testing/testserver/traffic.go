package testserver

import "encoding/binary"

// Traffic is what a proxy has passed on.
type Traffic struct {
	// RoundTrips counts the requests that have followed an answer, and Statements the statements that were in them.
	RoundTrips, Statements int
	// Connections is how many are open, and MostConnections the highest that this has been.
	Connections, MostConnections int
}

// Traffic returns what has passed since the last call. Statements are counted for PostgreSQL without TLS, and MySQL.
func (p *Proxy) Traffic() Traffic {
	p.mu.Lock()
	defer p.mu.Unlock()
	passed := p.traffic
	p.traffic = Traffic{Connections: passed.Connections, MostConnections: passed.Connections}
	return passed
}

func (p *Proxy) count(add func(*Traffic)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	add(&p.traffic)
}

func (p *Proxy) countRequest(l *link, _ []byte) {
	if l.answered.Swap(0) > 0 {
		p.count(func(t *Traffic) { t.RoundTrips++ })
	}
}

// countAnswers is for a protocol that has one statement in each request.
func (p *Proxy) countAnswers(l *link, data []byte) {
	if l.answered.Add(int64(len(data))) == int64(len(data)) {
		p.count(func(t *Traffic) { t.Statements++ })
	}
}

// countCompletions is for one connection to PostgreSQL, each of whose messages starts with a letter and its length.
func (p *Proxy) countCompletions() func(*link, []byte) {
	const headerSize, commandComplete = 5, 'C'
	var header []byte
	rest := 0
	return func(l *link, data []byte) {
		l.answered.Add(int64(len(data)))
		for len(data) > 0 {
			skipped := min(rest, len(data))
			rest -= skipped
			taken := min(headerSize-len(header), len(data)-skipped)
			header = append(header, data[skipped:skipped+taken]...)
			data = data[skipped+taken:]
			if len(header) < headerSize {
				continue
			}
			if header[0] == commandComplete {
				p.count(func(t *Traffic) { t.Statements++ })
			}
			rest = int(binary.BigEndian.Uint32(header[1:])) - 4
			header = header[:0]
		}
	}
}
