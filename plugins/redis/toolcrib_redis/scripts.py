"""The stored layout, and the Lua that reads and changes it. Redis runs each script atomically.

PREFIX:format         the layout's version
PREFIX:session:NAME   a hash of the session's keys, each holding JSON text
PREFIX:lock:NAME      the token of the lock's holder, which expires unless it is renewed
PREFIX:queue:NAME     the waiters' tokens, each scored by when it began to wait
PREFIX:alive:NAME     the same tokens, each scored by when it is dropped unless it asks again
PREFIX:next:NAME      the token of the waiter that goes next, which expires unless it keeps asking

Every script gets those six keys. Each is safe to repeat, should its answer be lost.

The first release knows no queue, and its waiters compete for `next`. So that they still get their
turns, the waiter at the front of the queue has to compete for it too.
"""

FORMAT = 1
KEY_KINDS = ("session", "lock", "next", "queue", "alive")
NEWER = "TOOLCRIB_FORMAT"
LOST = "TOOLCRIB_LOST"

_OPEN = f"""
local format, session, lock, next_up, queue, alive = unpack(KEYS)
local token = ARGV[1]
local version = redis.call('GET', format)
if version and version ~= '{FORMAT}' then return redis.error_reply('{NEWER} ' .. version) end
"""
# The check and the write are one step, so no pause of the holder's can come between them.
_FENCE = f"""
if token ~= '' and redis.call('GET', lock) ~= token then return redis.error_reply('{LOST} lock') end
"""
# Microseconds by the server's clock, which is the one clock that all the processes share.
_NOW = """
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
"""
_LEAVE_QUEUE = """
redis.call('ZREM', queue, token)
redis.call('ZREM', alive, token)
if redis.call('GET', next_up) == token then redis.call('DEL', next_up) end
"""

_BODIES = {
    "check": "",
    "get": "return redis.call('HGET', session, ARGV[2])",
    "keys": "return redis.call('HKEYS', session)",
    # Redis does not roll back, but refuses for lack of memory only at a script's first write.
    "put": f"""{_FENCE}
        redis.call('SET', format, '{FORMAT}', 'NX')
        for i = 2, #ARGV, 2 do
            if ARGV[i + 1] == '' then redis.call('HDEL', session, ARGV[i])
            else redis.call('HSET', session, ARGV[i], ARGV[i + 1]) end
        end
    """,
    "delete": f"{_FENCE} redis.call('UNLINK', session)",
    # It gives nothing once the lock is taken. Until then it gives the waiter's time of arrival,
    # with which one that stalled and was dropped gets its place back, and how many are ahead.
    "acquire": f"""{_NOW}
        local lease, patience, arrived = ARGV[2], ARGV[3], tonumber(ARGV[4]) or now
        redis.call('ZADD', queue, 'NX', arrived, token)
        redis.call('ZADD', alive, now + patience * 1000, token)
        for _, dead in ipairs(redis.call('ZRANGEBYSCORE', alive, 0, now)) do
            redis.call('ZREM', queue, dead)
            redis.call('ZREM', alive, dead)
        end
        redis.call('PEXPIRE', queue, patience)
        redis.call('PEXPIRE', alive, patience)

        local ahead = redis.call('ZRANK', queue, token)
        local holder, waiter = redis.call('GET', lock), redis.call('GET', next_up)
        local our_turn = waiter == token or (ahead == 0 and not waiter)
        if holder == token or (our_turn and not holder) then
            redis.call('SET', lock, token, 'PX', lease)
            {_LEAVE_QUEUE}
            return
        end
        if our_turn then redis.call('SET', next_up, token, 'PX', patience) end
        return {{arrived, ahead}}
    """,
    "waiters": f"""{_NOW}
        return redis.call('ZCOUNT', alive, now, '+inf') + redis.call('EXISTS', next_up)
    """,
    "renew": "return redis.call('GET', lock) == token and redis.call('PEXPIRE', lock, ARGV[2])",
    "release": f"""{_LEAVE_QUEUE}
        if redis.call('GET', lock) == token then redis.call('DEL', lock) end
    """,
}
SCRIPTS = {name: _OPEN + body for name, body in _BODIES.items()}
