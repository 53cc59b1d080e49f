package kafkaproto

func shareAPIs() []*api {
	return []*api{}
}
