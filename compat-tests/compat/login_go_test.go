package compat

import (
	"context"
	"crypto/tls"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	kafkagoplain "github.com/segmentio/kafka-go/sasl/plain"
	kafkagoscram "github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	xdgscram "github.com/xdg-go/scram"
)

func (o loginOrder) tlsConfig() *tls.Config {
	config := o.cluster.PKI.ClientConfig()
	if pair, err := tls.LoadX509KeyPair(o.secret, o.secret); err == nil {
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func logInFranz(ctx context.Context, o loginOrder) error {
	opts := []kgo.Opt{kgo.SeedBrokers(o.cluster.KafkaTLSAddrs()...), kgo.DialTLSConfig(o.tlsConfig()), kgo.DefaultProduceTopic(o.topic)}
	switch password := (scram.Auth{User: loginUser, Pass: o.readSecret()}); o.mechanism {
	case "PLAIN":
		opts = append(opts, kgo.SASL(plain.Auth{User: password.User, Pass: password.Pass}.AsMechanism()))
	case "SCRAM-SHA-256":
		opts = append(opts, kgo.SASL(password.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		opts = append(opts, kgo.SASL(password.AsSha512Mechanism()))
	case byToken:
		opts = append(opts, kgo.SASL(oauth.Oauth(func(context.Context) (oauth.Auth, error) { return oauth.Auth{Token: o.readSecret()}, nil })))
	}
	client, err := kgo.NewClient(opts...)
	if err != nil {
		return err
	}
	defer client.Close()
	return o.repeat(func() error { return client.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr() })
}

// saramaLogin supplies what sarama leaves to its user, with the SCRAM library of its examples.
type saramaLogin struct {
	*xdgscram.ClientConversation
	order loginOrder
}

func (l *saramaLogin) Token() (*sarama.AccessToken, error) {
	return &sarama.AccessToken{Token: l.order.readSecret()}, nil
}

func (l *saramaLogin) Begin(user, password, as string) error {
	hash := xdgscram.SHA256
	if l.order.mechanism == "SCRAM-SHA-512" {
		hash = xdgscram.SHA512
	}
	client, err := hash.NewClient(user, password, as)
	if err == nil {
		l.ClientConversation = client.NewConversation()
	}
	return err
}

func logInSarama(_ context.Context, o loginOrder) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	config.Net.TLS.Enable, config.Net.TLS.Config = true, o.tlsConfig()
	if login := &config.Net.SASL; o.mechanism != byCertificate {
		login.Enable, login.Mechanism, login.User, login.Password = true, sarama.SASLMechanism(o.mechanism), loginUser, o.readSecret()
		login.TokenProvider = &saramaLogin{order: o}
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaLogin{order: o} }
	}
	producer, err := sarama.NewSyncProducer(o.cluster.KafkaTLSAddrs(), config)
	if err != nil {
		return err
	}
	defer producer.Close()
	return o.repeat(func() error {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: o.topic, Value: sarama.StringEncoder("hello")})
		return err
	})
}

func logInKafkaGo(ctx context.Context, o loginOrder) (err error) {
	transport := &kafkago.Transport{TLS: o.tlsConfig()}
	defer transport.CloseIdleConnections()
	switch o.mechanism {
	case "PLAIN":
		transport.SASL = kafkagoplain.Mechanism{Username: loginUser, Password: o.readSecret()}
	case "SCRAM-SHA-256":
		transport.SASL, err = kafkagoscram.Mechanism(kafkagoscram.SHA256, loginUser, o.readSecret())
	case "SCRAM-SHA-512":
		transport.SASL, err = kafkagoscram.Mechanism(kafkagoscram.SHA512, loginUser, o.readSecret())
	}
	if err != nil {
		return err
	}
	writer := &kafkago.Writer{Addr: kafkago.TCP(o.cluster.KafkaTLSAddrs()...), Topic: o.topic, Transport: transport, BatchSize: 1, RequiredAcks: kafkago.RequireAll}
	defer writer.Close()
	return writer.WriteMessages(ctx, kafkago.Message{Value: []byte("hello")})
}
