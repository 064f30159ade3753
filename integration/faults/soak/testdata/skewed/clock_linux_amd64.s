#include "textflag.h"

// Without a vDSO there is no pointer, and the clock stays true.
TEXT ·wrapClock(SB), NOSPLIT, $0-0
	MOVQ  runtime·vdsoClockgettimeSym(SB), AX
	TESTQ AX, AX
	JEQ   none
	MOVQ  AX, ·kernelClock(SB)
	LEAQ  ·skewedClock(SB), AX
	MOVQ  AX, runtime·vdsoClockgettimeSym(SB)

none:
	RET

// skewedClock is called as C is, with the clock in DI and the timespec in SI. CLOCK_REALTIME is 0.
TEXT ·skewedClock(SB), NOSPLIT|NOFRAME, $0-0
	PUSHQ DI
	PUSHQ SI
	PUSHQ SI // aligns the stack
	MOVQ  ·kernelClock(SB), AX
	CALL  AX
	POPQ  SI
	POPQ  SI
	POPQ  DI
	TESTL DI, DI
	JNE   done
	MOVQ  ·offsetSeconds(SB), CX
	MOVQ  (CX), CX
	ADDQ  CX, (SI)

done:
	RET
