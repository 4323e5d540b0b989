; ModuleID = '<stdin>'
source_filename = "-"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

%struct.Guard = type { i32 }

@_ZTIi = external dso_local constant ptr

; Function Attrs: uwtable
define dso_local i32 @_Z7attemptRK5ShapeiPi(ptr dereferenceable(8) %0, i32 %1, ptr %2) #0 personality ptr @__gxx_personality_v0 {
  %4 = alloca %struct.Guard, align 4
  %5 = icmp slt i32 0, %1
  br i1 %5, label %.lr.ph, label %._crit_edge

.lr.ph:                                           ; preds = %3
  %6 = bitcast ptr %4 to ptr
  %7 = getelementptr inbounds %struct.Guard, ptr %4, i64 0, i32 0
  %8 = bitcast ptr %0 to ptr
  br label %9

9:                                                ; preds = %36, %.lr.ph
  %.033 = phi i32 [ 0, %.lr.ph ], [ %.1, %36 ]
  %10 = phi i32 [ 0, %.lr.ph ], [ %39, %36 ]
  call void @llvm.lifetime.start.p0(i64 4, ptr nonnull %6) #5
  store i32 %10, ptr %7, align 4, !tbaa !0
  %11 = load ptr, ptr %8, align 8, !tbaa !5
  %12 = load ptr, ptr %11, align 8
  %13 = invoke i32 %12(ptr nonnull %0)
          to label %14 unwind label %18

14:                                               ; preds = %9
  %15 = invoke i32 @_Z5riskyi(i32 %13)
          to label %16 unwind label %18

16:                                               ; preds = %14
  %17 = add nsw i32 %.033, %15
  br label %36

18:                                               ; preds = %14, %9
  %19 = landingpad { ptr, i32 }
          cleanup
          catch ptr @_ZTIi
  %20 = extractvalue { ptr, i32 } %19, 0
  %21 = extractvalue { ptr, i32 } %19, 1
  %22 = call i32 @llvm.eh.typeid.for.p0(ptr @_ZTIi) #5
  %23 = icmp eq i32 %21, %22
  br i1 %23, label %24, label %.loopexit

24:                                               ; preds = %18
  %25 = call ptr @__cxa_begin_catch(ptr %20) #5
  %26 = bitcast ptr %25 to ptr
  %27 = load i32, ptr %26, align 4, !tbaa !7
  %28 = icmp slt i32 %27, 0
  br i1 %28, label %29, label %34

29:                                               ; preds = %24
  %.lcssa39 = phi i32 [ %10, %24 ]
  invoke void @__cxa_rethrow() #6
          to label %44 unwind label %30

30:                                               ; preds = %29
  %31 = landingpad { ptr, i32 }
          cleanup
  %32 = extractvalue { ptr, i32 } %31, 0
  %33 = extractvalue { ptr, i32 } %31, 1
  call void @__cxa_end_catch() #5
  br label %.loopexit

34:                                               ; preds = %24
  %35 = sub nsw i32 %.033, %27
  call void @__cxa_end_catch() #5
  br label %36

36:                                               ; preds = %34, %16
  %.1 = phi i32 [ %17, %16 ], [ %35, %34 ]
  %37 = atomicrmw add ptr %2, i32 1 seq_cst, align 4
  %38 = load i32, ptr %7, align 4, !tbaa !0
  call void @_Z7releasei(i32 %38) #5
  call void @llvm.lifetime.end.p0(i64 4, ptr nonnull %6) #5
  %39 = add nuw nsw i32 %10, 1
  %40 = icmp slt i32 %39, %1
  br i1 %40, label %9, label %._crit_edge

.loopexit: