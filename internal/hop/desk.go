package hop

import (
	"context"
	"fmt"
	"net"
	"time"

	"sluice/internal/accept"
)

// Desk is a gateway's side of the hop: it turns proxies' connections into those of a listener for each protocol.
type Desk struct {
	admit     func(context.Context, accept.Origin) error
	listeners map[Protocol]*listener // never modified
}

// NewDesk returns a desk that asks admit about each client. Its error is told to the proxy.
func NewDesk(admit func(context.Context, accept.Origin) error) *Desk {
	d := &Desk{admit: admit, listeners: map[Protocol]*listener{}}
	for _, p := range []Protocol{Kafka, Pulsar, HTTP} {
		l := &listener{protocol: p, conns: make(chan net.Conn)}
		l.open, l.close = context.WithCancel(context.Background())
		d.listeners[p] = l
	}
	return d
}

// Listener accepts the protocol's clients, as *accept.Relayed.
func (d *Desk) Listener(p Protocol) net.Listener { return d.listeners[p] }

// Take greets a proxy, and passes its connection on or closes it, within Timeout.
func (d *Desk) Take(conn net.Conn) {
	if err := d.pass(conn); err != nil {
		_ = conn.Close() // the proxy has been told what can be, and logs it
	}
}

func (d *Desk) pass(conn net.Conn) error {
	asked := time.Now()
	ctx, cancel := context.WithDeadline(context.Background(), asked.Add(Timeout))
	defer cancel()
	if err := conn.SetDeadline(asked.Add(Timeout)); err != nil {
		return err
	}
	if err := write(conn, nil); err != nil {
		return err
	}
	encoded, err := read(conn)
	if err != nil {
		return err
	}
	protocol, origin, err := parse(encoded, asked)
	l := d.listeners[protocol]
	switch {
	case err != nil:
	case l == nil:
		err = fmt.Errorf("this gateway does not speak %.20q; upgrade it", protocol)
	case l.open.Err() != nil:
		return net.ErrClosed // which is no refusal: another gateway may do
	default:
		err = d.admit(ctx, origin)
	}
	if err != nil {
		_ = write(conn, []byte(err.Error())) // it is closed either way
		return err
	}
	if err := write(conn, nil); err != nil {
		return err
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	select {
	case l.conns <- &accept.Relayed{Conn: conn, Origin: origin}:
		return nil
	case <-l.open.Done():
		return net.ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

type listener struct {
	protocol Protocol
	conns    chan net.Conn
	open     context.Context
	close    context.CancelFunc
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.close()
	return nil
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "proxy", Name: string(l.protocol)} }
