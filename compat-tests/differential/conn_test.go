package differential

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
)

const patience = 20 * time.Second

var errClosed = errors.New("the server closed the connection")

// conn sends exactly what it is given, and dials again after it was closed.
type conn struct {
	addr   string
	login  sasl.Mechanism // nil for none
	socket net.Conn
}

func (c *conn) close() {
	if c.socket != nil {
		_ = c.socket.Close()
		c.socket = nil
	}
}

func (c *conn) call(req kmsg.Request) (kmsg.Response, error) {
	if err := c.send(req); err != nil {
		return nil, err
	}
	return c.receive(req)
}

func (c *conn) send(req kmsg.Request) (err error) {
	if c.socket == nil {
		if c.socket, err = net.Dial("tcp", c.addr); err != nil {
			return err
		}
		if err := c.logIn(); err != nil {
			return err
		}
	}
	_ = c.socket.SetDeadline(time.Now().Add(patience))
	_, err = c.socket.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("differential")).AppendRequest(nil, req, 1))
	return err
}

func (c *conn) logIn() error {
	if c.login == nil {
		return nil
	}
	if _, err := c.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: c.login.Name()}); err != nil {
		return err
	}
	exchange, message, err := c.login.Authenticate(context.Background(), c.addr)
	for done := false; !done && err == nil; {
		var resp kmsg.Response
		if resp, err = c.call(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}); err != nil {
			return err
		}
		step := resp.(*kmsg.SASLAuthenticateResponse)
		if err = kerr.ErrorForCode(step.ErrorCode); err == nil {
			done, message, err = exchange.Challenge(step.SASLAuthBytes)
		}
	}
	return err
}

func (c *conn) receive(req kmsg.Request) (kmsg.Response, error) {
	var size [4]byte
	if _, err := io.ReadFull(c.socket, size[:]); errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		c.close()
		return req.ResponseKind(), errClosed
	} else if err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(c.socket, frame); err != nil {
		return nil, err
	}
	resp, body := req.ResponseKind(), frame[4:]
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	if err := resp.ReadFrom(body); err != nil {
		return nil, fmt.Errorf("decoding the reply: %w", err)
	}
	return resp, nil
}
