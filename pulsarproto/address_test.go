package pulsarproto

import (
	"testing"

	"sluice/metadata"
)

func TestAListenersNameIsIgnoredWhereThereIsOnlyOne(t *testing.T) {
	if url, err := new(session).urlOf(metadata.Gateway{PulsarAddr: "a:1"}, "internal"); err != nil || url.plain != "pulsar://a:1" {
		t.Errorf("the address is %+v, %v", url, err)
	}
}
