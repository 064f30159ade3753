package object

// A Caller says who has made a call. It is zero for an alarm, and for a client of a cluster that has no secret.
type Caller struct {
	// User is whose token a client has shown, or "(secret)" for the cluster's secret, which [Client] shows too.
	User string
	// Table and Key are the object that has sent a message, set a timer, or sent back a result.
	Table, Key string
}

// Caller returns who has made the call.
func (o *Object) Caller() Caller {
	from := o.txn.Origin
	return Caller{User: from.User, Table: from.Table, Key: string(from.Key)}
}

// CallID returns a name for the call, the message or the timer, which is the same each time that it is run. A client
// chooses its own, so it proves nothing. It is empty for an alarm, and may be for a query.
func (o *Object) CallID() string { return o.txn.CallID() }
