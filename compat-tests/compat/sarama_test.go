package compat

import (
	"fmt"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"sluice/compat-tests/harness"
)

func TestSaramaOwnSuite(t *testing.T) {
	suite{
		pkg:        "github.com/IBM/sarama",
		tags:       "functional",
		kafka:      true,
		exceptions: "testdata/sarama.txt",
		timeout:    20 * time.Minute,
		serve:      serveSarama,
	}.run(t)
}

// serveSarama starts what sarama's compose file would: five brokers, which clients
// reach only through toxiproxy. The suite must find its address and all five
// proxies, or it turns to Docker and to hosts of other names.
func serveSarama(t *testing.T, _ string) []string {
	const brokers, firstPort = 5, 29091
	front := func(i int) string { return fmt.Sprint("127.0.0.1:", firstPort+i) }
	back := func(i int) string { return fmt.Sprint("127.0.0.2:", firstPort+i) }

	proxies := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	t.Cleanup(func() { _ = proxies.Collection.Clear() })
	for i := range brokers {
		if err := proxies.Collection.Add(toxiproxy.NewProxy(proxies, fmt.Sprint("kafka", i+1), front(i), back(i)), true); err != nil {
			t.Fatal(err)
		}
	}
	api := httptest.NewServer(proxies.Routes())
	t.Cleanup(api.Close)

	harness.Run(t, func(dir string) (*harness.Cluster, error) {
		roles := []string{harness.AllRoles, harness.AllRoles, harness.AllRoles, "gateway", "gateway"}
		c, err := harness.NewRoles(dir, roles, "--advertise-host", "127.0.0.1", "--auto-create-topics=false")
		if err != nil {
			return nil, err
		}
		for i, n := range c.Nodes {
			n.AddFlags("--kafka-addr", back(i))
			n.KafkaAddr = front(i)
		}
		return c, nil
	})
	return []string{"TOXIPROXY_ADDR=" + api.URL, "KAFKA_VERSION=4.3.1"}
}
