/*
 * A key has one owner: no read is answered that was made after its region had been given away.
 *
 * One server reads, with a lease or by confirming. A master may declare it dead at any time and for no
 * reason, so the model covers every rule of the detector. The master may be deposed during its wait:
 * its term then keeps it from assigning anything, and the next begins again.
 * Any step may be delayed for ever. Timers count down, which keeps the states finite.
 *
 * Each #ifdef takes one guard out, and must make the assertion fail.
 */

#define LEASE 2
#ifdef NO_MARGIN
#define WAIT LEASE
#else
#define WAIT (LEASE + 1)
#endif
#define MAX_LOOKS 2

bool notice;        /* dead/<start code> is in the store */
bool replaced;      /* another server may have taken a write */
byte waiting;       /* what is left of the master's wait */

bool exited;
bool shows;         /* the server holds a presence, which it may be unable to */
byte lease;         /* what is left of it, by the server's clock */
byte good[2];       /* the same, for each look that is under way */
byte sent, passed;  /* looks are numbered */
bool slipped;       /* the server's clock has lost a tick in this lease */

#define down(t) t = (t > 0 -> t - 1 : 0)

active proctype clock() {
end:	do
	:: d_step { down(waiting); down(lease); down(good[0]); down(good[1]) }
	:: d_step { !slipped -> slipped = true; down(waiting) }
	od
}

proctype look(byte i) {
	byte number;
	bool found;
end:	do
	:: d_step { !exited && sent < MAX_LOOKS -> sent++; number = sent; good[i] = LEASE };
		found = notice;
		if
		:: d_step {
			!found && number > passed -> passed = number;
#ifdef FROM_REPLY
			lease = LEASE
#else
			lease = good[i]
#endif
		}
		:: skip /* It found the notice, or its reply was lost. */
		fi
	od
}

active proctype reader() {
	bool stale;
	byte needed;
end:	do
	:: atomic { !exited -> stale = replaced };
		if
		:: atomic { lease > 0 -> assert(!stale) }
#ifdef EARLIER_LOOK
		:: needed = sent;
#else
		:: needed = sent + 1;
#endif
			if
			:: atomic { passed >= needed -> assert(!stale) }
			:: skip /* The caller gives up. */
			fi
		fi
	od
}

proctype master() {
	bool seen;
elected:
	seen = shows && !exited;
#ifdef WAIT_FIRST
	waiting = WAIT;
	notice = true;
#else
	notice = true;
	waiting = WAIT;
#endif
#ifdef UNSEEN
	seen = true;
#endif
	if
	:: waiting == 0 || seen && (exited || !shows) -> replaced = true
	:: goto elected
	fi
}

init {
	atomic {
		if
		:: shows = true
		:: skip
		fi;
		run look(0); run look(1); run master()
	};
	exited = true
}
