/*
 * A message takes effect once and in order, and leaves its sender only after that, though marks are forgotten.
 *
 * One object has some messages for another. A delivery or a forget may be lost, repeated, or delayed for ever, and so may
 * its answer. The sender's owner may be deposed, and go on from the outbox as it last saw it, though it can write nothing.
 * The receiver may get a new owner, on either of two servers. A move, a split and a merge are alike in that: the mark
 * goes along, and the earlier owner can write until the new one has claimed the region. No step depends on a clock.
 *
 * Each #ifdef takes one guard out, and must make an assertion fail.
 */

#define MESSAGES 2
#define EPOCHS 3

/* The sender. */
byte removed;             /* the messages up to this one are durably gone */
byte sender;              /* its owner: 0, and then 1 */
byte stale;               /* what owner 0 last knew of removed */
bool spent[MESSAGES + 1]; /* "forget up to this one" has been sent */

/* The receiver. */
byte applied;
byte mark;                /* 0 if there is none */
byte opened, claimed;     /* the latest epochs to have got so far; only the second can write */
bit home, next;           /* their servers */
byte begun, early;        /* their counts from Gate.Begin, or 0 */

/* The gate of each server. */
byte count[2], slot[2];

inline choose_owner() {
	owner = (_pid == 0 -> 0 : sender)
}

inline take_ticket() {
	atomic {
		if
		:: gate = 0
		:: gate = 1
		fi;
		ticket = count[gate]
	}
}

inline confirm() {
#ifdef NO_CONFIRMATION
	skip
#else
	owner == sender
#endif
}

inline read_outbox() {
	atomic {
		first = (owner == sender -> removed : stale) + 1;
		first <= MESSAGES;
		select(last : first .. MESSAGES)
	}
}

#ifdef ANY_PROCESS
#define OURS true
#else
#define OURS (gate == home)
#endif
#define RECENT (OURS && ticket >= begun && ticket >= slot[home])

/* One turn of the receiver, which may stop after any message. */
inline receive() {
#ifndef NO_BEGIN
	if
	:: begun == 0 -> count[home]++; begun = count[home]
	:: else
	fi;
#endif
	taken = 0;
	if
	:: mark > 0 || RECENT ->
		taken = first;
		do
		::	if
#ifdef NO_MARK
			:: true ->
#else
			:: taken > mark ->
#endif
				assert(taken == applied + 1);
				applied = taken;
				mark = taken
			:: else
			fi;
			if
			:: taken < last -> taken++
			:: break
			fi
		od
	:: else
	fi
}

/* Two attempts are under way at once. One is always of the first owner, and the other of the present one. */
active [2] proctype attempt() {
	bit owner, gate;
	byte ticket, first, last, taken;
end:	do
	::
#if defined(READ_FIRST)
		atomic { choose_owner(); read_outbox() }; take_ticket(); confirm();
#elif defined(CONFIRM_FIRST)
		atomic { choose_owner(); confirm() }; take_ticket(); read_outbox();
#else
		atomic { choose_owner(); take_ticket() }; confirm(); read_outbox();
#endif
		do
		:: atomic { receive(); skip }
#ifdef FORGET_EARLY
		:: d_step { taken > 0 -> spent[taken] = true }
#endif
		:: d_step {
			taken > 0 && owner == sender ->
			assert(taken <= applied);
			removed = (taken > removed -> taken : removed);
			spent[taken] = true
		}
		:: atomic { owner = 0; gate = 0; ticket = 0; first = 0; last = 0; taken = 0; break }
		od
	od
}

inline forget(n) {
#ifdef FORGET_ANY
	spent[n] && mark > 0 ->
#else
	spent[n] && mark > 0 && mark <= n ->
#endif
	count[home]++;
#ifndef NO_SLOT
	slot[home] = count[home];
#endif
	mark = 0
}

active proctype forgets() {
end:	do
	:: d_step { forget(1) }
	:: d_step { forget(2) }
	od
}

active proctype master() {
end:	do
	:: d_step { sender == 0 -> sender = 1; stale = removed }
	:: atomic {
		opened == claimed && opened + 1 < EPOCHS -> opened++;
		if
		:: next = 0
		:: next = 1
		fi;
#ifdef BEGIN_AT_OPEN
		count[next]++; early = count[next]
#endif
	}
	:: d_step { claimed < opened -> claimed = opened; home = next; begun = early }
	od
}
