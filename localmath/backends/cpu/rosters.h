/* Part of wire.c: sends the items of a roster to other ranks, and splices in those that arrive. */

enum { SPOT_BITS = 43 }; /* as in passes/distribute/distribution.py */

enum { AT_ONCE = 128 }; /* rows that stay in the cache while each plane has its turn */

static i64 at_once(i64 left) { return left < AT_ONCE ? left : AT_ONCE; }

/* Some bytes of each row. */
typedef struct { char *at; i64 step, width; } lm_plane;

/* What the ranks tell each other first. `quota` is how many residents the teller takes from any one of them. */
typedef struct { i64 rows, quota, load; } lm_notice;

/* It lasts between calls. The busiest rank is to be relieved once its load passes the mean by both margins. */
typedef struct { i64 senders, pause, percent, items; } lm_habits;

/* runtime/ranks/rosters.py fills it in. A visit has no seats or residents. Nobody moves unless `most` is positive. */
typedef struct {
  i64 *count, *items, *goes, *seats;
  unsigned char *residents;
  const lm_plane *planes; /* the items first */
  i64 plane_count, rank, ranks, most;
  lm_habits *habits;
} lm_roster;

static inline __attribute__((always_inline)) void pick_each(lm_plane to, const i64 *places, lm_plane from,
                                                            const i64 *rows, i64 count, i64 width) {
  for (i64 k = 0; k < count; k++) {
    memcpy(to.at + (places ? places[k] : k) * to.step, from.at + (rows ? rows[k] : k) * from.step, width);
  }
}

/* Copies some rows to some places. Without a list they are the first ones. */
static void pick(lm_plane to, const i64 *places, lm_plane from, const i64 *rows, i64 count) {
  switch (to.width) {
    case 1: pick_each(to, places, from, rows, count, 1); break;
    case 4: pick_each(to, places, from, rows, count, 4); break;
    case 8: pick_each(to, places, from, rows, count, 8); break;
    case 12: pick_each(to, places, from, rows, count, 12); break;
    case 16: pick_each(to, places, from, rows, count, 16); break;
    case 24: pick_each(to, places, from, rows, count, 24); break;
    default: pick_each(to, places, from, rows, count, to.width);
  }
}

void lm_pick(const lm_plane *to, const i64 *places, const lm_plane *from, const i64 *rows, i64 planes, i64 count) {
  for (i64 k = 0; k < planes; k++) pick(to[k], places, from[k], rows, count);
}

/* Sorts rows stably by the owners of their items, and gives each item's place in its owner's run. It leaves out those
   that have no owner or are not `chosen`. `counts` starts as zeros, and has room for twice the ranks. */
void lm_by_owner(const i64 *items, const unsigned char *chosen, const i64 *cuts, i64 *rows, i64 *places, i64 *counts,
                 i64 count, i64 ranks) {
  const i64 size = cuts[ranks];
  const double scale = (double)ranks / (double)size;
  i64 *const ends = counts + ranks;
  for (int placing = 0; placing < 2; placing++) {
    for (i64 k = 0; k < count; k++) {
      if ((uint64_t)items[k] >= (uint64_t)size || (chosen && !chosen[k])) continue;
      i64 owner = (i64)(scale * (double)items[k]);
      while (items[k] < cuts[owner]) owner--;
      while (items[k] >= cuts[owner + 1]) owner++;
      if (placing) {
        rows[ends[owner]] = k, places[ends[owner]++] = items[k] - cuts[owner];
      } else {
        counts[owner]++;
      }
    }
    for (i64 rank = 0, before = 0; rank < ranks; before += counts[rank++]) ends[rank] = before;
  }
}

/* A call takes the network's blocks in turn. They are kept unless they are far too large, since new pages are slow. */
typedef struct { lm_block *next; int failed; } lm_scratch;

static i64 *words(lm_scratch *scratch, i64 count) {
  lm_block *block = scratch->next++;
  if (!block->at || block->words < count || block->words > 8 * count + 4096) {
    free(block->at);
    block->at = malloc(8 * (block->words = count + count / 4 + 1));
  }
  scratch->failed |= !block->at;
  return block->at;
}

void lm_release(lm_network *net) {
  for (int k = 0; k < BLOCKS; k++) free(net->blocks[k].at), net->blocks[k].at = 0;
}

#define FOR_EACH_PEER(peer, bits, roster)                                      \
  for (uint64_t left = (uint64_t)(bits); left; left &= left - 1)               \
    for (i64 peer = __builtin_ctzll(left); peer < (roster)->ranks; peer += 64) \
      if (peer != (roster)->rank)

/* Lists the guests, and the residents that go anywhere. */
static i64 find_restless(const lm_roster *roster, i64 *found) {
  i64 count = 0;
  for (i64 first = 0, rows = *roster->count; first < rows; first += 32) {
    const i64 end = first + 32 < rows ? first + 32 : rows;
    i64 any = 0;
    for (i64 k = first; k < end; k++) any |= roster->goes[k];
    if (!any && !(roster->residents && memchr(roster->residents + first, 0, end - first))) continue;
    for (i64 k = first; k < end; k++) {
      found[count] = k;
      count += roster->goes[k] || (roster->residents && !roster->residents[k]);
    }
  }
  return count;
}

static int is_uneven(const lm_roster *roster, const lm_notice *heard) {
  i64 total = 0, most = 0;
  for (i64 peer = 0; peer < roster->ranks; peer++) {
    total += heard[peer].load;
    most = heard[peer].load > most ? heard[peer].load : most;
  }
  const i64 mean = total / roster->ranks;
  lm_habits *habits = roster->habits;
  return --habits->pause < 0 && 100 * most > habits->percent * mean && most > mean + habits->items;
}

/* Each sender's rows are in the order of their items. Gives all the rows in that order, in `order` or in `spare`. */
static i64 *merge(const i64 *rows, i64 width, i64 *starts, i64 senders, i64 *order, i64 *spare) {
  for (i64 k = 0; k < starts[senders]; k++) order[k] = k;
  for (i64 span = 1; span < senders; span *= 2) {
    for (i64 first = 0; first < senders; first += 2 * span) {
      const i64 middle = starts[first + span < senders ? first + span : senders];
      const i64 end = starts[first + 2 * span < senders ? first + 2 * span : senders];
      for (i64 a = starts[first], b = middle, k = a; k < end; k++) {
        const int takes_a = b == end || (a < middle && rows[order[a] * width] < rows[order[b] * width]);
        spare[k] = order[takes_a ? a++ : b++];
      }
    }
    i64 *const merged = spare;
    spare = order, order = merged;
  }
  return order;
}

/* The first row from `low` on whose item is not below one, found in steps that double. */
static i64 first_at_least(const i64 *items, i64 low, i64 end, i64 item) {
  i64 step = 1;
  for (; low + step <= end && items[low + step - 1] < item; step *= 2) low += step;
  for (; step; step /= 2) low += low + step <= end && items[low + step - 1] < item ? step : 0;
  return low;
}

static inline __attribute__((always_inline)) void slide_each(lm_plane plane, const i64 *runs, i64 count, i64 width,
                                                             int backwards) {
  for (i64 r = 0; r < count; r++) {
    const i64 *run = runs + 3 * (backwards ? -r : r), rows = run[2];
    if ((run[0] > run[1]) != backwards) continue;
    char *to = plane.at + run[0] * plane.step, *from = plane.at + run[1] * plane.step;
    if (rows > 8 && plane.step == width) {
      memmove(to, from, rows * width);
    } else {
      for (i64 k = 0; k < rows; k++) {
        const i64 offset = (backwards ? rows - 1 - k : k) * plane.step;
        memcpy(to + offset, from + offset, width);
      }
    }
  }
}

/* Each run has a new row, an old one and a number of rows. No row is overwritten before it has moved. */
static void slide(const lm_roster *roster, const i64 *runs, i64 count) {
  for (int backwards = 0; backwards < 2; backwards++) {
    for (i64 done = 0; done < count; done += AT_ONCE) {
      const i64 *first = runs + 3 * (backwards ? count - 1 - done : done), some = at_once(count - done);
      for (const lm_plane *plane = roster->planes; plane < roster->planes + roster->plane_count; plane++) {
        switch (plane->width) {
          case 4: slide_each(*plane, first, some, 4, backwards); break;
          case 8: slide_each(*plane, first, some, 8, backwards); break;
          default: slide_each(*plane, first, some, plane->width, backwards);
        }
      }
    }
  }
}

/* Gives the runs of rows that must move when some are `gone` and others arrive, and finds the `places` of those. */
static i64 make_way(const lm_roster *roster, const i64 *gone, i64 gone_count, i64 *places, i64 arrived, i64 *runs) {
  const i64 rows = *roster->count;
  i64 count = 0, from = 0, to = 0, g = 0;
  for (i64 a = 0; a <= arrived; a++) { /* `places` has the items until then */
    const i64 before = a < arrived ? first_at_least(roster->items, from, rows, places[a]) : rows;
    while (from < before) {
      const int is_gone = g < gone_count && gone[g] < before;
      const i64 length = (is_gone ? gone[g++] : before) - from;
      runs[3 * count] = to, runs[3 * count + 1] = from, runs[3 * count + 2] = length;
      count += length && to != from;
      to += length, from += length + is_gone;
    }
    if (a < arrived) places[a] = to++;
  }
  return count;
}

/* Fills a message from some places of a roster; or with `rows`, fills those from it. A message's row has the rank
   whose resident the item will be, and then the planes. */
static void carry(const lm_roster *roster, const i64 *places, i64 *message, const i64 *rows, i64 width, i64 count) {
  for (i64 done = 0; done < count; done += AT_ONCE) {
    lm_plane carried = {(char *)(message + 1 + (rows ? 0 : done * width)), 8 * width, 0};
    for (const lm_plane *plane = roster->planes; plane < roster->planes + roster->plane_count; plane++) {
      carried.at += carried.width, carried.width = plane->width;
      if (rows) {
        pick(*plane, places + done, carried, rows + done, at_once(count - done));
      } else {
        pick(carried, 0, *plane, places + done, at_once(count - done));
      }
    }
  }
}

static int swap_rows(lm_network *net, i64 ranks, i64 width, i64 *out, const lm_notice *told, i64 *in,
                     const lm_notice *heard, i64 *requests) {
  i64 pending = 0, ignored[16];
  int error = 0;
  for (i64 peer = 0; peer < ranks; in += heard[peer].rows * width, peer++) {
    const int size = (int)(heard[peer].rows * width);
    if (size) error |= net->receive(in, size, net->word, (int)peer, 1, net->comm, requests + pending++);
  }
  for (i64 peer = 0; peer < ranks; out += told[peer].rows * width, peer++) {
    const int size = (int)(told[peer].rows * width);
    if (size) error |= net->send(out, size, net->word, (int)peer, 1, net->comm, requests + pending++);
    net->messages += size > 0;
    net->bytes += 8 * (i64)size;
  }
  while (pending && !error) error = net->wait(requests + --pending, ignored);
  return error;
}

/* The action `weigh`, unless it is negative, may choose other cuts from the seats. */
static int regroup(lm_network *net, const lm_roster *roster, i64 weigh) {
  lm_scratch *scratch = &(lm_scratch){net->blocks, 0};
  const i64 rank = roster->rank, ranks = roster->ranks, rows = *roster->count;
  lm_notice *told = (lm_notice *)words(scratch, 6 * ranks), *heard = told + ranks;
  i64 *restless = words(scratch, rows), *starts = words(scratch, ranks + 1), *requests = words(scratch, 2 * ranks);
  if (scratch->failed) return 1;
  const i64 restless_count = find_restless(roster, restless);
  i64 residents = rows, width = 1, leaving = 0, arrived = 0, senders = 0, gone = 0;
  memset(told, 0, ranks * sizeof *told);
  for (i64 k = 0; k < restless_count; k++) {
    if (roster->residents && !roster->residents[restless[k]]) residents--, roster->goes[restless[k]] = 0;
    FOR_EACH_PEER(peer, roster->goes[restless[k]], roster) told[peer].rows++;
  }
  for (i64 peer = 0; peer < ranks; peer++) {
    told[peer].quota = (roster->most - residents) / roster->habits->senders, told[peer].load = rows;
    starts[peer] = leaving, leaving += told[peer].rows;
  }
  net->collectives++;
  if (net->alltoall(told, 3, net->word, heard, 3, net->word, net->comm)) return 1;
  if (weigh >= 0 && is_uneven(roster, heard)) net->host((int)weigh);

  for (i64 peer = 0; peer < ranks; peer++) arrived += heard[peer].rows;
  for (i64 k = 0; k < roster->plane_count; k++) width += roster->planes[k].width;
  width = (width + 14) / 8;
  i64 *chosen = words(scratch, leaving), *out = words(scratch, leaving * width), *in = words(scratch, arrived * width);
  i64 *order = words(scratch, 2 * arrived), *places = words(scratch, arrived);
  i64 *runs = words(scratch, 3 * (restless_count + arrived + 2));
  if (scratch->failed) return 1;
  for (i64 k = 0; k < restless_count; k++) {
    const i64 row = restless[k], wish = roster->seats ? (roster->seats[row] >> SPOT_BITS) - 1 : rank;
    const int is_guest = roster->residents && !roster->residents[row];
    const int moves = !is_guest && wish >= 0 && wish < ranks && wish != rank && heard[wish].quota-- > 0;
    FOR_EACH_PEER(peer, roster->goes[row], roster) {
      out[starts[peer] * width] = moves ? wish : rank;
      chosen[starts[peer]++] = row;
    }
    restless[gone] = row, gone += is_guest || moves;
  }
  carry(roster, chosen, out, 0, width, leaving);
  if (swap_rows(net, ranks, width, out, told, in, heard, requests)) return 1;

  starts[0] = 0;
  for (i64 peer = 0; peer < ranks; peer++) {
    if (heard[peer].rows) starts[senders + 1] = starts[senders] + heard[peer].rows, senders++;
  }
  if (senders && roster->most > 0) roster->habits->senders = senders;
  order = merge(in + 1, width, starts, senders, order, order + arrived);
  for (i64 k = 0; k < arrived; k++) places[k] = in[order[k] * width + 1];
  slide(roster, runs, make_way(roster, restless, gone, places, arrived, runs));
  carry(roster, places, in, order, width, arrived);
  *roster->count = rows - gone + arrived;
  if (roster->residents) {
    memset(roster->residents, 1, *roster->count);
    for (i64 k = 0; k < arrived; k++) roster->residents[places[k]] = in[order[k] * width] == rank;
    memset(roster->goes, 0, 8 * rows);
    memset(roster->seats, 0, 8 * rows);
  }
  return 0;
}
