package kafkaproto

// isInternal reports whether a name is that of one of Kafka's internal topics.
// Sluice keeps their contents in tables and never makes them. But one that a user
// has made is marked as Kafka would mark it, so that patterns and mirrors skip it.
func isInternal(topic string) bool {
	return topic == "__consumer_offsets" || topic == "__transaction_state" || topic == "__share_group_state"
}
