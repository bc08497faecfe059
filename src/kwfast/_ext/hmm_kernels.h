/* The HMM kernels for one instruction set. */

#include "hmm_emissions.h"
#include "hmm_statistics.h"
#include "hmm_chains.h"
#include "hmm_top_n.h"

static void KW(work_on)(Worker *worker, ptrdiff_t chunk) {
    const Job *job = worker->job;
    const int64_t first = job->bounds[chunk], last = job->bounds[chunk + 1];
    switch (job->task) {
    case EMISSIONS: KW(emit_frames)(worker, first, last); break;
    case ALIGNED: KW(follow_alignment)(worker, first, last); break;
    case TOP_N: KW(score_top_n)(worker, first, last, job->likelihoods + chunk * job->models); break;
    default: KW(follow_chains)(worker, first, last);
    }
}
